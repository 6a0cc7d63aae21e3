package kit

// AccountKubeconfig returns the kubeconfig of a ServiceAccount in Belay's namespace.
func (e *Env) AccountKubeconfig(t T, name string) string {
	t.Helper()
	path, err := e.accountKubeconfig(t.Context(), name)
	must(t, err)
	return path
}
