package charts_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/belay-sh/belay/internal/cli"
	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/operator"
)

// granted returns the rules that hold for a ServiceAccount in one namespace or, for "", in all.
func granted(t *testing.T, objects release, account, where string) []rbacv1.PolicyRule {
	t.Helper()
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: namespace}
	var rules []rbacv1.PolicyRule
	for key := range objects {
		if !strings.Contains(key, "RoleBinding/") {
			continue
		}
		binding := get[rbacv1.RoleBinding](t, objects, key)
		if slices.Contains(binding.Subjects, subject) && (binding.Namespace == "" || binding.Namespace == where) {
			rules = append(rules, get[rbacv1.Role](t, objects, keyOf(binding.RoleRef.Kind, binding.Namespace, binding.RoleRef.Name)).Rules...)
		}
	}
	return rules
}

func ruleFor(p operator.Permission) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{p.Group}, Resources: []string{strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/")},
		ResourceNames: strings.Fields(p.Name), Verbs: []string{p.Verb},
	}
}

func allows(rules []rbacv1.PolicyRule, p operator.Permission) bool {
	covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{ruleFor(p)})
	return covered
}

func TestRolesGrantWhatTheOperatorChecks(t *testing.T) {
	t.Parallel()
	objects := render(t, "")
	for _, account := range []string{"belay", "belay-cleanup"} {
		for _, p := range operator.Permissions(namespace) {
			if !allows(granted(t, objects, account, p.Namespace), p) {
				t.Errorf("%s may not %+v", account, p)
			}
		}
	}
}

func TestRolesGoNoFurther(t *testing.T) {
	t.Parallel()
	objects := render(t, "liveConfig: {namespaces: [db]}")
	secrets := operator.Permission{Namespace: "db", Resource: "secrets", Verb: "get"}
	if !allows(granted(t, objects, "belay", "db"), secrets) || allows(granted(t, objects, "belay-cleanup", "db"), secrets) {
		t.Error("only the operator may get the Secrets of a listed namespace")
	}
	for _, p := range []operator.Permission{
		{Namespace: "db", Resource: "secrets", Verb: "list"},
		{Namespace: "web", Resource: "secrets", Verb: "get"},
		{Namespace: namespace, Resource: "secrets", Verb: "get"},
		{Namespace: "db", Resource: "pods", Verb: "create"},
		{Namespace: "db", Resource: "pods", Verb: "delete"},
		{Namespace: "db", Group: "apps", Resource: "deployments", Verb: "patch"},
		{Namespace: namespace, Group: "coordination.k8s.io", Resource: "leases", Name: "other", Verb: "update"},
		{Resource: "nodes", Verb: "delete"},
		{Group: "karpenter.sh", Resource: "nodeclaims", Verb: "create"},
		{Group: "belay.sh", Resource: "brakes", Verb: "delete"},
	} {
		if allows(granted(t, objects, "belay", p.Namespace), p) {
			t.Errorf("the operator may %+v", p)
		}
	}
}

// Reading adds nothing to listing. Any other verb is one that the operator needs, and so checks for as it starts.
func TestRolesGrantNoWriteThatTheOperatorDoesNotCheck(t *testing.T) {
	t.Parallel()
	// Leader election works without its Events.
	checked := append(operator.Permissions(namespace),
		operator.Permission{Namespace: namespace, Resource: "events", Verb: "create"},
		operator.Permission{Namespace: namespace, Resource: "events", Verb: "patch"})
	objects := render(t, "")
	for _, where := range []string{"", namespace} {
		needed := []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}}}
		for _, p := range checked {
			if p.Namespace == "" || p.Namespace == where {
				needed = append(needed, ruleFor(p))
			}
		}
		if covered, extra := validation.Covers(needed, granted(t, objects, "belay", where)); !covered {
			t.Errorf("in the namespace %q, the chart also grants %v", where, extra)
		}
	}
}

func TestEveryPermissionIsExplained(t *testing.T) {
	t.Parallel()
	page := read(t, "../SECURITY.md")
	for _, rule := range granted(t, render(t, "liveConfig: {namespaces: ["+namespace+"]}"), "belay", namespace) {
		for _, resource := range rule.Resources {
			var rows string
			for line := range strings.Lines(page) {
				if cells := strings.Split(line, "|"); len(cells) > 2 && strings.Contains(cells[1], "`"+resource+"`") {
					rows += strings.ReplaceAll(cells[2], "read", "get list watch")
				}
			}
			for _, verb := range rule.Verbs {
				if !strings.Contains(rows, verb) {
					t.Errorf("SECURITY.md does not say why the operator may %s %s", verb, resource)
				}
			}
		}
	}
}

func TestBelayTakesTheChartsArguments(t *testing.T) {
	t.Parallel()
	objects := render(t, "{logging: {development: true}, liveConfig: {namespaces: [a, b]}, catalog: {inline: x, refresh: 0h30m0s}, moves: {maxNotReady: 3}}")
	for _, pod := range []corev1.PodSpec{
		get[appsv1.Deployment](t, objects, "Deployment/belay").Spec.Template.Spec,
		get[batchv1.Job](t, objects, "Job/belay-cleanup").Spec.Template.Spec,
	} {
		root := cli.New(command.NewApp())
		for _, cmd := range root.Commands() {
			cmd.RunE = func(*cobra.Command, []string) error { return nil }
		}
		root.SetOut(io.Discard)
		root.SetArgs(pod.Containers[0].Args)
		check(t, root.Execute())
	}
}
