package operator

import (
	"context"
	"errors"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestCleanupFindsARunningOperator(t *testing.T) {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("leader"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}
	admin := fake.NewClientBuilder().WithObjects(lease).
		WithIndex(lease, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).Build()
	confined := interceptor.NewClient(admin, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return apierrors.NewForbidden(coordinationv1.Resource("leases"), "", errors.New("no"))
		},
	})
	for name, test := range map[string]struct {
		reader    client.Reader
		namespace string
		found     bool
	}{
		"in another namespace":              {admin, "wrong", true},
		"with no right to list":             {confined, "home", true},
		"with no right to list, and absent": {confined, "empty", false},
	} {
		if held, err := heldLease(t.Context(), test.reader, test.namespace); err != nil || (held != nil) != test.found {
			t.Errorf("%s: got %v and %v, want it found: %t", name, held, err, test.found)
		}
	}
}
