from enum import IntEnum

class Metric(IntEnum):
    MANHATTAN = 0
    CHI2 = 1
    MINIMUM = 2
    EQUAL = 3
    PRODUCT = 4
    SQUARED = 5

def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str) -> None: ...
