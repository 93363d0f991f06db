"""The example of docs/network.md. test_real_hosts.py runs this with no route out."""

import re

from outside import assert_offline
from support import REPOSITORY, cli, write

assert_offline()

PAGE = (REPOSITORY / "docs/network.md").read_text()


def test_the_example(tmp_path):
    write(tmp_path, dict(re.findall(r'```python title="(.+?)"\n(.*?)```', PAGE, re.DOTALL)))
    shown = " ".join(cli(tmp_path, "run", "test_billing.py").stdout.split())
    assert "FAILED test_no_name_leaves" in shown
    assert "INCONCLUSIVE test_refund" in shown
    assert " ".join(re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].split()) in shown
