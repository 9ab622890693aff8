from statistics import StatisticsError, mean

print(mean([1, 2, 6]))
try:
    print(mean([]))
except StatisticsError as error:
    print(error)
