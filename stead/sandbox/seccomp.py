"""The system calls that bubblewrap refuses: parts of the kernel that ordinary programs do without, and exploits use."""

import errno
import functools
import logging
import tempfile

log = logging.getLogger(__name__)

_REFUSED = """
    add_key keyctl request_key
    bpf perf_event_open userfaultfd fanotify_init
    io_uring_setup io_uring_enter io_uring_register
    mount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr setns
    open_by_handle_at quotactl swapon swapoff acct syslog reboot
    init_module finit_module delete_module kexec_load kexec_file_load
    iopl ioperm modify_ldt uselib
""".split()  # noqa: SIM905 (a line for each kind)


@functools.cache
def compiled() -> bytes | None:
    """The filter as a BPF program. None, with a warning, on a machine without libseccomp."""
    try:
        import pyseccomp
    except (RuntimeError, OSError):
        log.warning("libseccomp is not installed, so the sandbox's system calls are not filtered.")
        return None
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    # Calls of an architecture that the filter does not name end the program.
    if pyseccomp.system_arch() == pyseccomp.Arch.X86_64:
        rules.add_arch(pyseccomp.Arch.X86)
    for name in _REFUSED:
        if (number := pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)) != -1:  # An old library lacks some.
            rules.add_rule(pyseccomp.ERRNO(errno.EPERM), number)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
