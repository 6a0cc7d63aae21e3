// Package liveconfig_test runs LiveConfigs through the operator, against real Redis servers on the IPs of KWOK Pods.
package liveconfig_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig/redistest"
	"github.com/belay-sh/belay/sandbox/kit"
)

func TestMain(m *testing.M) {
	kit.Main(m, kit.Options{
		Operators:    2,
		Values:       []string{"liveConfig.namespaces={crash,faults,life,moves,stop}"},
		OperatorArgs: []string{"--liveconfig-check-interval=2s"},
	})
}

// database is a StatefulSet with a Redis server on each Pod's IP, and a LiveConfig for it that is not yet created.
type database struct {
	*kit.Scenario
	t       *testing.T
	name    string
	options redistest.Options
	pods    []corev1.Pod
	servers []*redistest.Server
	config  *v1alpha1.LiveConfig
}

// withPool gives a namespace the nodes that its subtests share.
func withPool(t *testing.T, namespace string) { kit.Shared(t).Scenario(t, namespace).Pool() }

// declare creates the StatefulSet. It comes before boot so that many can be scheduled at once.
func declare(t *testing.T, namespace, name string, replicas int) *database {
	d := &database{
		Scenario: kit.Shared(t).Scenario(t, namespace), t: t, name: name,
		options: redistest.Options{Port: redistest.FreePort(t)},
		pods:    make([]corev1.Pod, replicas), servers: make([]*redistest.Server, replicas),
	}
	d.StatefulSet(name, int32(replicas), "10m", func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "redis", ContainerPort: int32(d.options.Port)}}
	})
	d.config = d.newConfig(name, redistest.Change)
	return d
}

func start(t *testing.T, namespace, name string, replicas int) *database {
	return declare(t, namespace, name, replicas).boot()
}

func (d *database) boot() *database {
	for i := range d.pods {
		d.serve(i)
	}
	return d
}

// serve waits for a Pod of this ordinal that has no server yet, and starts one.
func (d *database) serve(i int) {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.Name, Name: fmt.Sprintf("%s-%d", d.name, i)}}
	d.Eventually(pod.Name+" has an IP", func() bool { return d.Get(&pod) && pod.UID != d.pods[i].UID && pod.Status.PodIP != "" })
	options := d.options
	options.Host = pod.Status.PodIP
	if options.Host == d.pods[i].Status.PodIP {
		d.servers[i].Restart()
	} else {
		d.servers[i] = redistest.Start(d.t, options)
	}
	d.pods[i] = pod
}

// replace deletes a Pod and its server, and starts a server on its successor.
func (d *database) replace(i int) {
	d.servers[i].Kill()
	d.Delete(&d.pods[i])
	d.serve(i)
}

func duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

func (d *database) newConfig(name string, settings map[string]string) *v1alpha1.LiveConfig {
	config := &v1alpha1.LiveConfig{ObjectMeta: metav1.ObjectMeta{Namespace: d.Name, Name: name}, Spec: v1alpha1.LiveConfigSpec{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{kit.AppLabel: d.name}},
		Driver:   "redis", Port: new(intstr.FromString("redis")), Settings: map[string]v1alpha1.SettingValue{},
		Timeouts: v1alpha1.LiveConfigTimeouts{Pod: duration(5 * time.Minute), Transaction: duration(time.Hour), Settle: duration(200 * time.Millisecond)},
	}}
	for key, value := range settings {
		config.Spec.Settings[key] = v1alpha1.SettingValue(value)
	}
	return config
}

func (d *database) edit(change func(*v1alpha1.LiveConfigSpec)) {
	d.Update(d.config, func() { change(&d.config.Spec) })
}

// await waits for a phase that describes the current spec, with the text in the Ready condition.
func (d *database) await(config *v1alpha1.LiveConfig, phase v1alpha1.LiveConfigPhase, text string) {
	d.t.Helper()
	d.Await(fmt.Sprintf("%s is %s, saying %q", config.Name, phase, text), func() error {
		config.Status = v1alpha1.LiveConfigStatus{}
		d.Get(config)
		ready := meta.FindStatusCondition(config.Status.Conditions, v1alpha1.LiveConfigReady)
		if ready == nil || ready.ObservedGeneration != config.Generation || config.Status.Phase != phase || !strings.Contains(ready.Message, text) {
			return fmt.Errorf("the status is %+v", config.Status)
		}
		return nil
	})
}

func (d *database) awaitReady() {
	d.t.Helper()
	d.await(d.config, v1alpha1.ConfigCommitted, "the settings are committed")
	d.expectCondition(v1alpha1.LiveConfigReady, true)
}

func (d *database) expectCondition(condition string, want bool) {
	d.t.Helper()
	if meta.IsStatusConditionTrue(d.config.Status.Conditions, condition) != want {
		d.t.Errorf("%s should be %t: %+v", condition, want, d.config.Status.Conditions)
	}
}

func (d *database) expectAll(want map[string]string) {
	d.t.Helper()
	for i, server := range d.servers {
		if got := server.Values(); !maps.Equal(got, want) {
			d.t.Errorf("%s has %v, want %v", d.pods[i].Name, got, want)
		}
	}
}

// expectTable holds a table of the status to the servers, except those that are down.
func (d *database) expectTable(table v1alpha1.ConfigTable, down ...int) {
	d.t.Helper()
	for i, pod := range d.pods {
		if slices.Contains(down, i) {
			if table.Pods[i].Problem == "" {
				d.t.Errorf("the status gives no problem for %s", pod.Name)
			}
			continue
		}
		observed := map[string]string{}
		for _, row := range table.Settings {
			if slices.Contains(row.Pods, pod.Name) {
				observed[row.Key] = row.Observed
			}
		}
		if got := d.servers[i].Values(); !maps.Equal(got, observed) {
			d.t.Errorf("%s has %v, but the status says %v", pod.Name, got, observed)
		}
	}
}

func (d *database) awaitMetric(name string, want float64) {
	d.t.Helper()
	d.Eventually(fmt.Sprintf("%s is %v", name, want), func() bool {
		return d.Env.Metrics(d.t).Sum(name, "namespace", d.Name, "name", d.name) == want
	})
}

// holdAt stops the transaction at the named moment, from the time that it returns until release.
func (d *database) holdAt(name string, begin func()) (release func()) {
	reached, release := redistest.MomentNamed(name).Hold(d.servers)
	d.t.Cleanup(release)
	begin()
	d.awaitClosed(reached)
	return release
}

func (d *database) awaitClosed(reached <-chan struct{}) {
	d.t.Helper()
	d.Eventually(d.name+" has reached its moment", func() bool {
		select {
		case <-reached:
			return true
		default:
			return false
		}
	})
}

func (d *database) create() { d.Create(d.config) }
