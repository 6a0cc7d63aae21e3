package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Labels, annotations and finalizers of LiveConfig.
const (
	// LiveConfigSecretLabel must be "true" on a Secret before a LiveConfig may use it.
	LiveConfigSecretLabel = "belay.sh/liveconfig"
	// LiveConfigRetryAnnotation runs a rolled-back edit again whenever its value changes.
	LiveConfigRetryAnnotation = "belay.sh/retry"
	// LiveConfigAbandonAnnotation holds the id of a degraded transaction that a person takes over.
	LiveConfigAbandonAnnotation = "belay.sh/abandon-transaction"
	// LiveConfigFinalizer keeps the journal for as long as a transaction is open.
	LiveConfigFinalizer = "belay.sh/transaction"
)

// Condition types of a LiveConfig.
const (
	// LiveConfigReady is true when the spec is committed and every selected Pod has been brought to it.
	LiveConfigReady = "Ready"
	// LiveConfigValidated is true when the spec passed validation on every Pod.
	LiveConfigValidated = "Validated"
	// LiveConfigProgressing is true while a transaction applies or rolls back.
	LiveConfigProgressing = "Progressing"
	// LiveConfigDegraded is true while a rollback has failed and the Pods may disagree.
	LiveConfigDegraded = "Degraded"
	// LiveConfigDrifted is true when someone changed a committed value by hand.
	LiveConfigDrifted = "Drifted"
)

func init() { register(&LiveConfig{}, &LiveConfigList{}) }

// LiveConfig changes the dynamic settings of a database on all of its Pods, or on none.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=lc,categories=belay
// +kubebuilder:printcolumn:name="Driver",type=string,JSONPath=`.spec.driver`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.inSync`
// +kubebuilder:printcolumn:name="Drifted",type=string,JSONPath=`.status.conditions[?(@.type=="Drifted")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type LiveConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names the Pods and the settings that they should have.
	Spec LiveConfigSpec `json:"spec"`
	// Status reports what the Pods have, and is the journal of the open transaction.
	// +optional
	Status LiveConfigStatus `json:"status,omitzero"`
}

// LiveConfigList is a list of LiveConfigs.
//
// +kubebuilder:object:root=true
type LiveConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LiveConfig `json:"items"`
}

// LiveConfigSpec names the Pods and the settings that they should have.
type LiveConfigSpec struct {
	// Selector picks the database's Pods in this namespace. For Aerospike it must match every node of the cluster.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="an empty selector would match every Pod: give matchLabels or matchExpressions"
	Selector metav1.LabelSelector `json:"selector"`

	// Driver is the kind of database. Use redis for Valkey too.
	// +kubebuilder:validation:Enum=aerospike;redis
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driver cannot be changed"
	Driver string `json:"driver"`

	// Port is the name or number of the container port to dial. The default is 3000 for aerospike and 6379 for redis.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 65535 : size(self) >= 1 && size(self) <= 15",message="port must be a number from 1 to 65535, or the name of a container port"
	Port *intstr.IntOrString `json:"port,omitempty"`

	// Credentials names the Secret to log in with.
	// +optional
	Credentials *LiveConfigCredentials `json:"credentials,omitempty"`

	// TLS turns on TLS.
	// +optional
	TLS *LiveConfigTLS `json:"tls,omitempty"`

	// Settings maps keys to the values that every Pod should have. Each edit is one transaction.
	// Removing a key restores the value that it had before Belay set it.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Settings map[string]SettingValue `json:"settings,omitempty"`

	// Allow names the keys that may change although the change can split or stall the cluster, or cannot be undone.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	Allow []string `json:"allow,omitempty"`

	// OnDrift says what to do when someone changes a committed value by hand: Report leaves it alone, Revert sets it again.
	// +optional
	// +kubebuilder:default=Report
	OnDrift DriftPolicy `json:"onDrift,omitempty"`

	// Timeouts bounds each request, the apply and the rollback.
	// +optional
	Timeouts LiveConfigTimeouts `json:"timeouts,omitzero"`

	// DryRun validates the settings on every Pod and reports what would change. Nothing is applied, not even to a restarted Pod.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// Suspend stops all work on the Pods, including the retries of a failed rollback. A running transaction finishes first.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// SettingValue is a value as the database spells it. A bare YAML number or boolean is read as its text.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type SettingValue string

// UnmarshalJSON never fails: the schema cannot say "any scalar", and one object that
// does not decode would stop the watch of all. Validation refuses lists and maps later.
func (v *SettingValue) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	*v = SettingValue(text)
	return nil
}

// DriftPolicy says what to do about a hand edit.
//
// +kubebuilder:validation:Enum=Report;Revert
type DriftPolicy string

// The drift policies.
const (
	DriftReport DriftPolicy = "Report"
	DriftRevert DriftPolicy = "Revert"
)

// LiveConfigCredentials names a login.
type LiveConfigCredentials struct {
	// SecretName is a Secret in this namespace with the label belay.sh/liveconfig=true.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`
	// UsernameKey is the Secret's key for the user's name. The default is username; Redis needs none.
	// +optional
	UsernameKey string `json:"usernameKey,omitempty"`
	// PasswordKey is the Secret's key for the password. The default is password.
	// +optional
	PasswordKey string `json:"passwordKey,omitempty"`
}

// LiveConfigTLS says how to verify the servers, and how to prove who Belay is.
type LiveConfigTLS struct {
	// SecretName is a Secret in this namespace with the label belay.sh/liveconfig=true. It holds ca.crt and,
	// for mutual TLS, tls.crt and tls.key. Without ca.crt, the system's roots are trusted.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`
	// ServerName is the name in the servers' certificates (Aerospike's tls-name). The default is each Pod's IP.
	// +optional
	ServerName string `json:"serverName,omitempty"`
}

// LiveConfigTimeouts bounds a transaction.
type LiveConfigTimeouts struct {
	// Pod is how long one Pod may take to answer one request. The default is 5s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('5m')",message="must be a duration such as 5s, above 0 and at most 5m"
	Pod *metav1.Duration `json:"pod,omitempty"`
	// Transaction is how long the apply may take before it is rolled back. The default is 2m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('1h')",message="must be a duration such as 2m, above 0 and at most 1h"
	Transaction *metav1.Duration `json:"transaction,omitempty"`
	// Rollback is how long a rollback is tried before the phase becomes ConfigDegraded. The default is 1m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('1h')",message="must be a duration such as 1m, above 0 and at most 1h"
	Rollback *metav1.Duration `json:"rollback,omitempty"`
	// Settle is how long to wait after a rollback before reading it back, so that a late write shows. The default is 2s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('5m')",message="must be a duration such as 2s, above 0 and at most 5m"
	Settle *metav1.Duration `json:"settle,omitempty"`
}

// LiveConfigPhase sums up a LiveConfig, an edit or a transaction in one word.
type LiveConfigPhase string

// The phases of a LiveConfig.
const (
	ConfigValidated   LiveConfigPhase = "Validated"
	ConfigRejected    LiveConfigPhase = "Rejected"
	ConfigConflict    LiveConfigPhase = "Conflict"
	ConfigWaiting     LiveConfigPhase = "Waiting"
	ConfigSuspended   LiveConfigPhase = "Suspended"
	ConfigApplying    LiveConfigPhase = "Applying"
	ConfigCommitted   LiveConfigPhase = "Committed"
	ConfigRollingBack LiveConfigPhase = "RollingBack"
	ConfigRolledBack  LiveConfigPhase = "RolledBack"
	ConfigDegraded    LiveConfigPhase = "ConfigDegraded"
	ConfigAbandoned   LiveConfigPhase = "Abandoned"
)

// LiveConfigStatus reports what the Pods have, and is the journal of the open transaction.
type LiveConfigStatus struct {
	// FormatVersion is the version of this status. An operator leaves an object alone whose version is newer than it knows.
	// +optional
	FormatVersion int32 `json:"formatVersion,omitempty"`
	// ObservedGeneration is the generation of the spec that the phase describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is one of Validated, Rejected, Conflict, Waiting, Suspended, Applying, Committed, RollingBack, RolledBack, ConfigDegraded and Abandoned.
	// +optional
	Phase LiveConfigPhase `json:"phase,omitempty"`
	// InSync counts the selected Pods that have the committed values, such as 4/5.
	// +optional
	InSync string `json:"inSync,omitempty"`
	// Conditions are Ready, Validated, Progressing, Degraded and Drifted.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Edit is the outcome of the last edit that was tried.
	// +optional
	Edit *ConfigEdit `json:"edit,omitempty"`
	// Committed holds the last committed settings, which restarted and new Pods are brought to.
	// +optional
	Committed map[string]string `json:"committed,omitempty"`
	// Selector is the selector that was committed with them.
	// +optional
	Selector string `json:"selector,omitempty"`
	// AbandonedKeys are the keys of an abandoned transaction. Their values stay as a person left them
	// until the next edit is committed, which sets them on every Pod.
	// +optional
	// +listType=atomic
	AbandonedKeys []string `json:"abandonedKeys,omitempty"`
	// Live shows the committed settings on each Pod. Here old is the value from before Belay first set the key.
	// +optional
	Live ConfigTable `json:"live,omitzero"`
	// Transaction is the open transaction, or else the last one.
	// +optional
	Transaction *ConfigTransaction `json:"transaction,omitempty"`
}

// ConfigEdit is the outcome of one edit of the spec.
type ConfigEdit struct {
	// Digest identifies the spec that was tried.
	Digest string `json:"digest"`
	// Generation is the generation that was tried.
	Generation int64 `json:"generation"`
	// Phase is how far the edit came.
	Phase LiveConfigPhase `json:"phase"`
	// Message says why it came no further.
	// +optional
	Message string `json:"message,omitempty"`
	// Interrupted is true if the edit failed only because the operator stopped, so that it is tried again.
	// +optional
	Interrupted bool `json:"interrupted,omitempty"`
}

// ConfigTransaction is the journal of one transaction.
type ConfigTransaction struct {
	// ID counts this object's transactions. A dry run or a rejected edit keeps the id of the one before.
	ID int64 `json:"id"`
	// Repair is true if the transaction brings a Pod back to the committed values, and false if it applies an edit.
	// +optional
	Repair bool `json:"repair,omitempty"`
	// Phase is how far the transaction has come.
	Phase LiveConfigPhase `json:"phase"`
	// Cause says why it was rejected or rolled back.
	// +optional
	Cause string `json:"cause,omitempty"`
	// Interrupted is true if it was rolled back because the operator stopped.
	// +optional
	Interrupted bool `json:"interrupted,omitempty"`
	// Intent holds the settings that it commits.
	// +optional
	Intent map[string]string `json:"intent,omitempty"`
	// Selector is the selector that it commits.
	// +optional
	Selector string `json:"selector,omitempty"`
	// Steps are finished on every Pod, one after the other.
	// +optional
	// +listType=atomic
	Steps []ConfigStep `json:"steps,omitempty"`
	// Step is the index of the current step.
	// +optional
	Step int32 `json:"step,omitempty"`
	// Stage is the position within the step.
	// +optional
	Stage string `json:"stage,omitempty"`
	// Resumes counts how often an operator took the transaction up from this journal.
	// +optional
	Resumes int32 `json:"resumes,omitempty"`
	// Deadline is when the apply, or the rollback, runs out of time.
	// +optional
	Deadline *metav1.MicroTime `json:"deadline,omitempty"`

	ConfigTable `json:",inline"`
}

// ConfigStep is a group of writes that is finished on every Pod before the next begins.
type ConfigStep struct {
	// Lockstep is true if Pods must not be more than this one step apart, on the way back too.
	// +optional
	Lockstep bool `json:"lockstep,omitempty"`
	// Together is true if the cluster cannot be healthy until every Pod has the value, so that no Pod goes first.
	// +optional
	Together bool `json:"together,omitempty"`
	// Soak is how long harm needs to show before the cluster's health is checked.
	// +optional
	Soak metav1.Duration `json:"soak,omitzero"`
}

// ConfigTable holds values for each Pod and key. Pods that agree on a key share a row.
type ConfigTable struct {
	// Pods lists the Pods.
	// +optional
	// +listType=atomic
	Pods []ConfigPod `json:"pods,omitempty"`
	// Settings has a row for each key and each group of Pods that agree on it.
	// +optional
	// +listType=atomic
	Settings []ConfigRow `json:"settings,omitempty"`
}

// ConfigPod is one Pod of a table.
type ConfigPod struct {
	// Name is the Pod's name.
	Name string `json:"name"`
	// UID tells the Pod from a later one of the same name.
	UID types.UID `json:"uid"`
	// Port is the port that is dialled.
	// +optional
	Port int32 `json:"port,omitempty"`
	// Process is the id that the server gives itself.
	// +optional
	Process string `json:"process,omitempty"`
	// Started is when the server started, in Unix seconds, if its id survives a restart.
	// +optional
	Started int64 `json:"started,omitempty"`
	// Restarted is true if the server restarted and has not been brought to the committed values since.
	// +optional
	Restarted bool `json:"restarted,omitempty"`
	// Gone is true if the Pod was deleted during the transaction.
	// +optional
	Gone bool `json:"gone,omitempty"`
	// Problem is what last went wrong on this Pod.
	// +optional
	Problem string `json:"problem,omitempty"`
}

// ConfigRow is one key on the Pods that agree on it.
type ConfigRow struct {
	// Key is the setting's name.
	Key string `json:"key"`
	// Pods names the Pods of this row, unless there are many.
	// +optional
	// +listType=atomic
	Pods []string `json:"pods,omitempty"`
	// PodIndexes stands in for pods in a large table. It holds positions in the table's list of Pods, such as 0-17,19.
	// +optional
	PodIndexes string `json:"podIndexes,omitempty"`
	// Old is the value before the change.
	Old string `json:"old"`
	// Wanted is the value that the key should have.
	Wanted string `json:"wanted"`
	// Observed is the value that was last read.
	Observed string `json:"observed"`
	// State is one of Unchanged, Pending, Writing, Applied, Refused, Unknown, Mismatch, Restored and Drifted.
	State string `json:"state"`
	// Release is true if the key was removed from the spec, so that wanted is its value from before Belay set it.
	// +optional
	Release bool `json:"release,omitempty"`
	// Step is the index of the step that writes the key.
	// +optional
	Step int32 `json:"step,omitempty"`
	// Order is the key's place among the Pod's writes.
	// +optional
	Order int32 `json:"order,omitempty"`
}

// Open reports whether the Pods may be part-way between the old values and the new.
func (t *ConfigTransaction) Open() bool {
	return t != nil && (t.Phase == ConfigApplying || t.Phase == ConfigRollingBack || t.Phase == ConfigDegraded)
}

// HeldPods returns the Pods that are in a transaction now, which must not be evicted.
func (c *LiveConfig) HeldPods() []types.UID {
	if !c.Status.Transaction.Open() {
		return nil
	}
	var held []types.UID
	for _, pod := range c.Status.Transaction.Pods {
		if !pod.Gone {
			held = append(held, pod.UID)
		}
	}
	return held
}
