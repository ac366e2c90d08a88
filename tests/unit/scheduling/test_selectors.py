"""What is refused. The integration test compares the answers with kube-scheduler's."""

import pytest

from inference_operator.scheduling.cel.selectors import SelectorError, check
from tests.support.models import memory

TEN = "[0,1,2,3,4,5,6,7,8,9]"


def nested(levels: int, wrap: str, core: str) -> str:
    for level in reversed(range(levels)):
        core = wrap.format(this=f"v{level + 1}", last=f"v{level}", body=core)
    return core


def doubling(step: str) -> str:
    return "cel.bind(v0, 'x', " + nested(25, "cel.bind({this}, " + step + ", {body})", "true") + ")"


EXPENSIVE = {
    "nested loops": nested(6, TEN + ".all({this}, {body})", "true"),
    "a string that doubles": doubling("{last} + {last}"),
    "a list that doubles": doubling("[{last}, {last}]"),
    "a chain of maps": "['x']" + ".map(s, s + s)" * 25 + ".size() > 0",
    "a chain of replacements": "device.driver" + ".replace('', device.driver)" * 6 + " == ''",
    "a loop over a long string": f"'{'x' * 5000}'.split('').all(c, {memory('1Gi')})",
    "a regex in nested loops": nested(2, TEN + ".all({this}, {body})", "device.driver.matches('a{999}')"),
    "a regex that unfolds": r"device.driver.matches(r'\pL{100}')",
    "regexes that cannot be read": " || ".join(["device.driver.matches('a' + '{9}')"] * 2),
    "a loop behind a comment": "// '\n" + nested(6, TEN + ".all({this}, {body})", "true") + " // '",
    "a loop behind a raw string": "r'\\' != '' && "
    + nested(6, TEN + ".all({this}, {body})", "true")
    + " && '' == ''",
}


@pytest.mark.parametrize("expression", EXPENSIVE.values(), ids=EXPENSIVE)
def test_an_expensive_selector_is_refused_without_being_run(expression):
    with pytest.raises(SelectorError, match="too expensive"):
        check([expression])


def test_many_modest_selectors_are_too_expensive_together():
    modest = [nested(2, TEN + ".all({this}, {body})", f"v1 + v2 < {limit}") for limit in range(200)]
    check(modest[:2])
    with pytest.raises(SelectorError, match="too expensive"):
        check(modest)


def test_a_long_list_of_plain_choices_is_affordable():
    names = ", ".join(f'"NVIDIA model {number}"' for number in range(100))
    check([f'cel.bind(gpu, device.attributes["gpu.nvidia.com"], gpu.productName in [{names}] && gpu.ecc)'])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("device.driver ==", "Syntax error"),
        ("device.memory > 1", "undeclared reference to 'device.memory'"),
        ('device.capacity["gpu.nvidia.com"].memory > 20', "no matching overload"),
        ("device.driver", "must give true or false"),
        ("(" * 2000 + "true" + ")" * 2000, "recursion limit"),
    ],
    ids=["syntax", "field", "type", "result", "depth"],
)
def test_a_selector_that_does_not_compile_says_why(expression, cause):
    with pytest.raises(SelectorError, match=f"does not compile: .*{cause}"):
        check([expression])
