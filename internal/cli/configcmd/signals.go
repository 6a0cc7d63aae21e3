package configcmd

import (
	"context"
	"os/signal"
	"syscall"
)

// outliveTerminal keeps a transaction from dying half-way with its terminal or its reader. Ctrl-C ends
// the other side of a pipe too, so the very next line of output would otherwise kill the rollback.
// A hang-up cancels the context, as Ctrl-C does, except under nohup.
func outliveTerminal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
