package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/internal/operator/rotations"
	"github.com/belay-sh/belay/internal/snapshot"
)

const preflightTimeout = time.Minute

// Permission is one thing that the operator has to be allowed to do.
type Permission = authorizationv1.ResourceAttributes

// Permissions lists what an operator in this namespace checks before it starts.
func Permissions(namespace string) []Permission {
	var all []Permission
	allow := func(where Permission, group, resource string, verbs ...string) {
		where.Group = group
		where.Resource, where.Subresource, _ = strings.Cut(resource, "/")
		for _, where.Verb = range verbs {
			all = append(all, where)
		}
	}
	everywhere, home := Permission{}, Permission{Namespace: namespace}
	for _, kind := range snapshot.Kinds {
		allow(everywhere, kind.Group, kind.Plural, "list", "watch")
	}
	allow(everywhere, "", "nodes", "patch")
	allow(everywhere, "", "pods", "get", "patch")
	allow(everywhere, "", "pods/eviction", "create")
	allow(everywhere, "events.k8s.io", "events", "create", "patch")
	allow(everywhere, "karpenter.sh", "nodepools", "patch")
	allow(everywhere, "karpenter.sh", "nodeclaims", "patch", "delete")
	allow(everywhere, "belay.sh", "moves", "get", "create", "patch", "delete")
	allow(everywhere, "belay.sh", "moves/finalizers", "update")
	allow(everywhere, "belay.sh", "liveconfigs", "get", "patch")
	for _, resource := range []string{"moves", "consolidationpolicies", "liveconfigs"} {
		allow(everywhere, "belay.sh", resource+"/status", "update")
	}
	allow(everywhere, "noderotation.io", "rotationpolicies/status", "update")
	for _, kind := range ownKinds() {
		allow(Permission{Name: crdName(kind)}, "apiextensions.k8s.io", "customresourcedefinitions", "get")
	}
	allow(Permission{Name: rotations.PredecessorLease}, "coordination.k8s.io", "leases", "list")
	allow(home, "", "pods", "create", "delete")
	allow(home, "coordination.k8s.io", "leases", "create")
	allow(Permission{Namespace: namespace, Name: leaseName}, "coordination.k8s.io", "leases", "get", "update")
	return all
}

// preflight fails at once, and names the fix, where the operator would otherwise retry in silence.
func preflight(ctx context.Context, c client.Client, options Options) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	_, missing, err := servedKinds(c)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(missing, func(kind snapshot.Resource) bool { return kind.Group == "karpenter.sh" }) {
		return errors.New("the cluster does not serve karpenter.sh/v1; Belay needs Karpenter 1.0 or later")
	}
	if len(missing) > 0 {
		names := make([]string, len(missing))
		for i, kind := range missing {
			names[i] = crdName(kind)
		}
		return fmt.Errorf("the cluster lacks the CRD %s; install it with: %s", strings.Join(names, ", "), applyCRDs)
	}
	if err := checkPermissions(ctx, c, Permissions(options.Placeholders.Namespace)); err != nil {
		return err
	}
	return checkCRDs(ctx, c)
}

func servedKinds(c client.Client) (served, missing []snapshot.Resource, err error) {
	for _, kind := range snapshot.Kinds {
		switch _, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); {
		case meta.IsNoMatchError(err):
			missing = append(missing, kind)
		case err != nil:
			return nil, nil, fmt.Errorf("cannot reach the API server: %w", err)
		default:
			served = append(served, kind)
		}
	}
	return served, missing, nil
}

func checkPermissions(ctx context.Context, c client.Client, permissions []Permission) error {
	denied := make([]string, len(permissions))
	var group errgroup.Group
	group.SetLimit(8)
	for i, permission := range permissions {
		group.Go(func() error {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &permission}}
			err := c.Create(ctx, review)
			if !review.Status.Allowed {
				denied[i] = describe(permission)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("checking the operator's permissions: %w", err)
	}
	if denied = slices.DeleteFunc(denied, func(text string) bool { return text == "" }); len(denied) > 0 {
		return fmt.Errorf("the operator lacks these permissions, which the chart's roles grant:\n  %s", strings.Join(denied, "\n  "))
	}
	return nil
}

func describe(p Permission) string {
	text := p.Verb + " " + strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/")
	if p.Group != "" {
		text += " (" + p.Group + ")"
	}
	if p.Name != "" {
		text += " named " + p.Name
	}
	if p.Namespace != "" {
		text += " in the namespace " + p.Namespace
	}
	return text
}
