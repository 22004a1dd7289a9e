package v1alpha1

// Gates are the checks that must all pass after an update, and through a canary's soak. The node being Ready is always one.
type Gates struct {
	// Units must be active.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Units []string `json:"units,omitempty"`
	// Commands run on the host, as root, and must exit with 0.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Commands []CommandGate `json:"commands,omitempty"`
	// HTTP probes are sent from the host, and must answer with a status from 200 to 399.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	HTTP []HTTPGate `json:"http,omitempty"`
	// PromQL queries are sent by the controller, and must return samples, none of them 0.
	// Only samples taken after the update count.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	PromQL []PromQLGate `json:"promQL,omitempty"`
	// Timeout is how long the gates have to pass. The default is 5m.
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('168h')",message="must be longer than 0s and at most 168h; leave it out for the default"
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// Period is how often the gates are probed through a canary's soak.
	// The default is a tenth of the soak, but at least 1s and at most 5s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('1h')",message="must be from 1s to 1h; leave it out for the default"
	// +optional
	Period Duration `json:"period,omitempty"`
	// FailureThreshold is how many failed probes fail a canary in its soak. As many passes in a row
	// clear the count. The default is 3.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
}

// Any reports whether there is a gate beyond those that always apply.
func (g Gates) Any() bool { return len(g.Units)+len(g.Commands)+len(g.HTTP)+len(g.PromQL) > 0 }

// CommandGate is a check by a program on the host.
type CommandGate struct {
	// Name stands for the gate in status.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Command is the program and its arguments. No shell reads it.
	// +kubebuilder:validation:MinItems=1
	Command []string `json:"command"`
}

// HTTPGate is a check by a GET request.
type HTTPGate struct {
	// Name stands for the gate in status.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// URL is requested from the host's network.
	// +kubebuilder:validation:Pattern=`^https?://`
	URL string `json:"url"`
}

// PromQLGate is a check by a Prometheus query.
type PromQLGate struct {
	// Name stands for the gate in status.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// URL is the base address of the Prometheus server.
	// +kubebuilder:validation:Pattern=`^https?://`
	URL string `json:"url"`
	// Query is an instant query, in which $node stands for the node's name.
	// +kubebuilder:validation:MinLength=1
	Query string `json:"query"`
	// SecretName names a Secret in nodetend-system with any of these keys: token, for a bearer token;
	// username and password; tls.crt and tls.key, for a client certificate; ca.crt, to trust the server by.
	// Credentials are sent only if the Secret's key url has this gate's URL.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	SecretName string `json:"secretName,omitempty"`
}

// RollbackPolicy governs the guard on the host that reverts an update which nobody confirms.
type RollbackPolicy struct {
	// Disabled leaves a node on a config whose gates fail, in a soak too, and arms no guard. The pool still halts.
	// +optional
	Disabled bool `json:"disabled,omitempty"`
	// ConfirmWithin is how long the guard waits. It starts again at the update's reboot.
	// The default is 10m, or 5m more than the gates' timeout where that is longer.
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('336h')",message="must be longer than 0s and at most 336h; to turn rollback off, set rollback.disabled"
	// +optional
	ConfirmWithin Duration `json:"confirmWithin,omitempty"`
}
