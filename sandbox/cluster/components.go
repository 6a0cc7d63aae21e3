package cluster

import (
	"net"
	"strings"
)

// Component names one of the cluster's servers.
type Component string

// The cluster's servers.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	Scheduler         Component = "kube-scheduler"
	ControllerManager Component = "kube-controller-manager"
	KWOK              Component = "kwok"
	Karpenter         Component = "karpenter"
)

var controllers = []string{
	"clusterrole-aggregation-controller", "daemonset-controller", "deployment-controller", "disruption-controller",
	"garbage-collector-controller", "job-controller", "namespace-controller",
	"node-lifecycle-controller", "persistentvolume-binder-controller", "persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller", "pod-garbage-collector-controller", "replicaset-controller",
	"resourcequota-controller", "serviceaccount-controller", "statefulset-controller", "taint-eviction-controller",
}

// auditPolicy records the writes of ServiceAccounts. The cluster's own servers use none.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
    verbs: [create, update, patch, delete, deletecollection]
`

func (c *Cluster) args(component Component) []string {
	controllerArgs := []string{
		"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	switch component {
	case Etcd:
		return []string{"--data-dir=" + c.path("etcd"), "--listen=" + c.etcdAddress}
	case APIServer:
		return c.apiServerArgs()
	case Scheduler:
		return controllerArgs
	case ControllerManager:
		return append(controllerArgs, "--controllers="+strings.Join(controllers, ","),
			// Nodes send no heartbeats, so that they cost nothing and a starved machine cannot make them NotReady.
			"--node-monitor-grace-period=8760h", "--node-startup-grace-period=8760h")
	case Karpenter:
		return append([]string{
			"--instance-types-file-path=" + c.CatalogFile, "--feature-gates=StaticCapacity=true",
			"--disable-cluster-state-observability",
		}, c.options.KarpenterArgs...)
	default:
		return nil
	}
}

func (c *Cluster) apiServerArgs() []string {
	host, port, _ := net.SplitHostPort(c.apiAddress)
	return []string{
		"--etcd-servers=http://" + c.etcdAddress,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + c.path(certFile), "--tls-private-key-file=" + c.path(keyFile),
		"--token-auth-file=" + c.path(tokenFile), "--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(accountKeyFile), "--service-account-signing-key-file=" + c.path(accountKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false", "--profiling=false",
		"--audit-policy-file=" + c.path(auditPolicyFile), "--audit-log-path=" + c.path(auditFile),
	}
}
