package mirror

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// Client returns a client whose writes are in the store by the time they return, so that a controller never acts
// twice for want of having seen its own work.
func (m *Mirror) Client() client.Client {
	observed := func(object client.Object, err error) error {
		if err == nil {
			m.observe(object)
		}
		return err
	}
	return interceptor.NewClient(m.client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.CreateOption) error {
			return observed(o, c.Create(ctx, o, opts...))
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.UpdateOption) error {
			return observed(o, c.Update(ctx, o, opts...))
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return observed(o, c.Patch(ctx, o, patch, opts...))
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, o client.Object, opts ...client.SubResourceUpdateOption) error {
			return observed(o, c.SubResource(name).Update(ctx, o, opts...))
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return observed(o, c.SubResource(name).Patch(ctx, o, patch, opts...))
		},
	})
}
