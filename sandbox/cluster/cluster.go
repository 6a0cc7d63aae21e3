// Package cluster starts and stops a local Kubernetes cluster with Karpenter on simulated nodes. It only launches
// belay-sandbox, which holds the servers, so programs that import it link quickly.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
)

func init() { utilruntime.Must(apiextensionsv1.AddToScheme(scheme.Scheme)) }

const (
	certFile        = "server.crt"
	keyFile         = "server.key"
	accountKeyFile  = "accounts.key"
	tokenFile       = "tokens.csv"
	auditPolicyFile = "audit-policy.yaml"
	auditFile       = "audit.log"
)

// Options says how a cluster differs from the default one.
type Options struct {
	// Catalog is an instance-types file of Karpenter's KWOK provider. The default is DefaultCatalog.
	Catalog []byte
	// KarpenterArgs are further flags for Karpenter.
	KarpenterArgs []string
	// Without lists servers that are not started. Without Karpenter, its CRDs are still installed.
	Without []Component
}

// Cluster is a running cluster.
type Cluster struct {
	// Dir holds its data and its logs, until Stop removes it.
	Dir string
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// CatalogFile is the path of the instance types that Karpenter launches.
	CatalogFile string
	// Config and Client are the administrator's. The client has no cache.
	Config *rest.Config
	Client client.WithWatch

	options                 Options
	etcdAddress, apiAddress string
	authority               []byte

	mu        sync.Mutex
	processes map[Component]*Process
}

// Start starts a cluster, and returns once its API server serves Karpenter's kinds.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "belay-sandbox-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options, processes: map[Component]*Process{}}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.configure(); err != nil {
		return err
	}
	if err := c.launch(Etcd); err != nil {
		return err
	}
	if err := c.Process(Etcd).Await(ctx, func() error { return dial(c.etcdAddress) }); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	if err := c.InstallCRDs(ctx, slices.Concat(karpenterapis.CRDs, kwokapis.CRDs)...); err != nil {
		return err
	}
	for _, component := range []Component{ControllerManager, Scheduler, KWOK, Karpenter} {
		if slices.Contains(c.options.Without, component) {
			continue
		}
		if err := c.launch(component); err != nil {
			return err
		}
	}
	return nil
}

func dial(address string) error {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

// configure picks the ports, writes the files that the servers read, and makes the client.
func (c *Cluster) configure() (err error) {
	if c.etcdAddress, err = FreeAddress(); err != nil {
		return err
	}
	if c.apiAddress, err = FreeAddress(); err != nil {
		return err
	}
	token := rand.Text()
	if err := c.writeFiles(token); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.WriteKubeconfig("admin", token); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS, c.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{})
	return err
}

func (c *Cluster) writeFiles(token string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	catalog := c.options.Catalog
	if catalog == nil {
		catalog = DefaultCatalog().JSON()
	}
	c.authority, c.CatalogFile = certificate, c.path("catalog.json")
	return errors.Join(
		os.WriteFile(c.path(certFile), certificate, 0o600),
		os.WriteFile(c.path(keyFile), key, 0o600),
		os.WriteFile(c.path(accountKeyFile), accountKey, 0o600),
		os.WriteFile(c.path(tokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(c.path(auditPolicyFile), []byte(auditPolicy), 0o600),
		os.WriteFile(c.CatalogFile, catalog, 0o600))
}

// WriteKubeconfig writes a kubeconfig for the holder of a token, and returns its path.
func (c *Cluster) WriteKubeconfig(user, token string) (string, error) {
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: "https://" + c.apiAddress, CertificateAuthorityData: c.authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: user}},
		CurrentContext: "sandbox",
	}, path)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// Environ returns the whole environment of a program that uses the kubeconfig. Nothing of the user's is in reach.
func (c *Cluster) Environ(kubeconfig string) []string {
	return []string{"HOME=" + c.Dir, "TMPDIR=" + c.Dir, "KUBECONFIG=" + kubeconfig}
}

func (c *Cluster) launch(component Component) error {
	program, err := Binary("belay-sandbox")
	if err != nil {
		return err
	}
	// The sandbox is short of CPU long before it is short of memory.
	env := append(c.Environ(c.Kubeconfig), "GOGC=300", "GOMEMLIMIT=3GiB")
	process, err := StartProcess(c.path(string(component)+".log"), env, program, append([]string{string(component)}, c.args(component)...)...)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes[component] = process
	return nil
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	clients, err := kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	if err := c.launch(APIServer); err != nil {
		return err
	}
	return c.Process(APIServer).Await(ctx, func() error { return clients.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
}

// RestartAPIServer kills the API server, and returns once a new one is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.Process(APIServer).Kill()
	return c.startAPIServer(ctx)
}

// Process returns a server's process, or nil if it was not started.
func (c *Cluster) Process(component Component) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.processes[component]
}

// Crashes reports the servers that have ended. The API server is left out, because tests restart it.
func (c *Cluster) Crashes() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for component, process := range c.processes {
		if state := process.Exited(); state != nil && component != APIServer {
			errs = append(errs, fmt.Errorf("%s has ended (%s):\n%s", component, state, process.Tail(30, "")))
		}
	}
	return errors.Join(errs...)
}

// Stop kills the servers and removes their files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range c.processes {
		process.Kill()
	}
	_ = os.RemoveAll(c.Dir)
}
