package child

import "syscall"

// attributes gives the child a process group of its own, so that Ctrl-C reaches
// only the parent, which stops its children in order.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
