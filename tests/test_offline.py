import subprocess
import sys

from tests.unattended import BIN, Operator


def test_a_run_with_the_real_detector_stays_on_this_machine(small_flight, tmp_path):
    operator = Operator(tmp_path / "home")
    command = [BIN / "littermap", "run", small_flight.photos]
    subprocess.run(command, cwd=tmp_path, env=operator.environment, check=True, timeout=300)
    assert (tmp_path / "outputs/photos/latest/report.pdf").exists()
    assert operator.network_use() - {"loopback"} == {"watching"}
    assert operator.settings_are_untouched()


def test_ultralytics_stays_on_this_machine_and_keeps_to_its_own_settings(tmp_path):
    operator = Operator(tmp_path / "home")
    command = [sys.executable, "-c", "import pipeline, ultralytics.utils as u; assert not u.ONLINE"]
    subprocess.run(command, cwd=tmp_path, env=operator.environment, check=True, timeout=300)
    assert operator.network_use() - {"loopback"} == {"watching"}
    assert operator.settings_are_untouched()
    assert list((operator.home / ".cache/littermap").rglob("settings.json"))
