-- Keeps LuaJIT compiling new traces and flushing them. Argument: rounds.
local sum = 0
for round = 1, tonumber(arg[1]) do
  for i = 1, 50 do
    local source = ("local s = 0 for i = 1, 200 do s = s + i %% %d end return s"):format(round % 1000 + i)
    sum = sum + load(source, "=rule" .. i)()
  end
  jit.flush()
end
print(sum)
