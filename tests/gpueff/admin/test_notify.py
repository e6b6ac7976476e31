import threading

from gpueff.admin.notify import _wait_for_pass
from gpueff.base.files import FileLock
from gpueff.settings.load import settings_from
from gpueff.spool.database_files import lock_path


def test_digests_wait_for_a_running_pass_and_then_leave_its_lock_free(tmp_path):
    settings = settings_from({}, str(tmp_path))
    waiting = threading.Thread(target=_wait_for_pass, args=(settings,))
    with FileLock(lock_path(settings)):
        waiting.start()
        waiting.join(0.3)
        assert waiting.is_alive()
    waiting.join()
    with FileLock(lock_path(settings)) as held:
        assert held
