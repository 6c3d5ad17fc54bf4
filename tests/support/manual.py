"""The manual's examples, so that tests can run them as they are printed."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def example(page, language, containing):
    [found] = [code for code in examples(page, language) if containing in code]
    return found
