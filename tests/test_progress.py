import os
import signal
import subprocess
import sys

import pytest

from propto import progress

LONG_FITS = {
    "importance": """pp.fit('b ~ Normal(0, 5, size=25); y ~ Cauchy(X @ b, 1)', X=normal((3000, 25)), y=normal(3000))""",
    "multilevel": """pp.regress('y ~ (1 | i) + (1 | j)', family='bernoulli',
        i=np.arange(300_000) % 100, j=np.arange(300_000) // 10, y=normal(300_000) > 0)""",
    "nutpie": """pp.fit('a[i] ~ Gamma(2, 1); b[j] ~ Gamma(2, 1); y ~ Cauchy(a[i] - b[j], 1)',
        i=np.arange(90_000) % 300, j=np.arange(90_000) // 300, y=normal(90_000))""",
}


def work():
    with progress.task(), progress.task():
        progress.report("counting")


def test_only_long_work_at_a_terminal_is_shown_and_then_erased(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET", 0.0)
    work()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work()
    out, err = capsys.readouterr()
    _, line, blank, rest = err.split("\r")
    assert (out, line, blank.strip(), rest) == ("", "propto: counting (0 s)", "", "")
    assert len(blank) >= len(line)
    monkeypatch.setattr(progress, "_QUIET", 3600.0)
    work()
    progress.report("outside any task")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("sampler", LONG_FITS)
def test_ctrl_c_stops_a_fit_and_erases_its_progress(sampler):
    screen, terminal = os.openpty()
    script = (
        "import numpy as np, propto as pp, signal; normal = np.random.default_rng(0).standard_normal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"try: {LONG_FITS[sampler]}\nexcept KeyboardInterrupt: print('stopped')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=terminal) as child:
        os.close(terminal)
        try:
            shown = b""
            while (b"nutpie" if sampler == "nutpie" else b" s)") not in shown:
                shown += os.read(screen, 4096)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == b"stopped\n"
            assert (shown + os.read(screen, 65536)).endswith(b"   \r")
        finally:
            child.kill()
            os.close(screen)
