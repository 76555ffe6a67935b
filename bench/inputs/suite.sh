#!/bin/sh
# A test suite of many short processes.
for number in 1 2 3 4 5 6; do
    echo "case $number" | sed 's/case/test/' | tr '[:lower:]' '[:upper:]' > result.txt
    grep -c TEST result.txt
done
