import json
import re

d = {}
for i in range(300000):
    d[str(i * 7919 % 100003)] = [i, i * 0.5]
s = json.dumps(d)
print(len(json.loads(s)), len(re.findall(r"\d+\.5", s)))


def f(n):
    return n if n < 2 else f(n - 1) + f(n - 2)


print(f(28))
