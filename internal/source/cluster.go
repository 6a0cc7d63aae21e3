package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/belay-sh/belay/internal/snapshot"
)

// pageSize is the number of objects asked for at once.
const pageSize = 500

// Cluster lists the requested kinds in all namespaces. It only reads. A kind that is not needed may be forbidden or
// lack its CRD, which gives a notice.
func Cluster(ctx context.Context, config *rest.Config, request Request) (*Input, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	// Pages are fetched one after another, which is restraint enough.
	config.QPS = -1
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	l := newLoader(request)
	err = l.listAll(ctx, client)
	input := l.finish()
	if err != nil {
		return nil, err
	}
	return input, nil
}

func (l *loader) listAll(ctx context.Context, client rest.Interface) error {
	var absent, forbidden []string
	for _, resource := range snapshot.Kinds {
		kind := snapshot.Kind(resource.Kind)
		if !l.request.wants(kind) {
			continue
		}
		switch err, needed := l.list(ctx, client, resource), slices.Contains(l.request.Need, kind); {
		case err == nil:
			l.submit("", func(b *batch) { b.present = append(b.present, kind) })
		case apierrors.IsNotFound(err) && needed:
			return fmt.Errorf("the cluster does not serve %s %s; check the context, and that the CRD is installed at that version", resource.GroupVersion(), kind)
		case apierrors.IsNotFound(err):
			absent = append(absent, resource.Kind)
		case apierrors.IsForbidden(err) && !needed:
			forbidden = append(forbidden, resource.Plural)
		default:
			return fmt.Errorf("list %s: %w", resource.Plural, err)
		}
	}
	if len(absent) > 0 {
		l.report(Problem{Notice: true, Message: describeAbsent(absent)})
	}
	if len(forbidden) > 0 {
		l.report(Problem{Notice: true, Message: "you may not list " + strings.Join(forbidden, ", ") + " in all namespaces; the answer leaves them out"})
	}
	return nil
}

func describeAbsent(kinds []string) string {
	if slices.Contains(kinds, string(RotationPolicy)) && slices.Contains(kinds, string(Move)) {
		return "Belay is not installed in this cluster, so there are no policies or Moves to read"
	}
	return "the cluster has no CRD for " + strings.Join(kinds, ", ") + ", so there are none to read"
}

func (l *loader) list(ctx context.Context, client rest.Interface, resource snapshot.Resource) error {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	for next := ""; ; {
		request := client.Get().AbsPath(root, resource.Group, resource.Version, resource.Plural).Param("limit", strconv.Itoa(pageSize))
		if next != "" {
			request.Param("continue", next)
		}
		if snapshot.Kind(resource.Kind) == Event {
			request.Param("fieldSelector", "involvedObject.namespace=")
		}
		var err error
		if next, err = l.page(ctx, request, resource); err != nil || next == "" {
			return err
		}
	}
}

// page reads one page and returns the token for the next.
func (l *loader) page(ctx context.Context, request *rest.Request, resource snapshot.Resource) (string, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return "", err
	}
	defer body.Close()
	envelope, err := l.readJSON("", body, typeMeta{resource.GroupVersion().String(), resource.Kind})
	if err != nil {
		return "", err
	}
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}
	err = json.Unmarshal(envelope, &list, lenient)
	return list.Metadata.Continue, err
}
