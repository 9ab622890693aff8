"""Print the program that kfp generates for a logged function: python -m kfp_logging.demo"""

from kfp.components import create_component_from_func

import kfp_logging

kfp_logging.enable()


@kfp_logging.log_calls
def add(a: int, b: int = 2) -> int:
    return a + b


add_op = create_component_from_func(add)
print(add_op.component_spec.implementation.container.command[-1])
