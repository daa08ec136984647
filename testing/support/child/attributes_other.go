//go:build !linux

package child

import "syscall"

// attributes leaves the child in its parent's process group. With no
// parent-death signal, that is how Ctrl-C still ends both.
func attributes() *syscall.SysProcAttr { return nil }
