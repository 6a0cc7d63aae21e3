package v1alpha1

// Weekday is a day of the week.
//
// +kubebuilder:validation:Enum=Mon;Tue;Wed;Thu;Fri;Sat;Sun
type Weekday string

// Timezone is an IANA time zone, such as Europe/Berlin or UTC.
//
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",message="must be an IANA time zone, such as Europe/Berlin or UTC"
type Timezone string

// Date is a calendar day, written YYYY-MM-DD.
//
// +kubebuilder:validation:Format=date
// +kubebuilder:validation:MaxLength=10
type Date string

// MaintenanceWindow is a weekly period in which Moves may start. A Move that
// has started runs to its end.
//
// +kubebuilder:validation:XValidation:rule="self.start != self.end",message="start and end must differ; write a whole day as 00:00 to 24:00"
type MaintenanceWindow struct {
	// Timezone is the zone whose wall clock the days and times follow.
	Timezone Timezone `json:"timezone"`

	// Days are the days on which the window opens.
	//
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	Days []Weekday `json:"days"`

	// Start is when the window opens, from 00:00 to 23:59.
	//
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	// +kubebuilder:validation:MaxLength=5
	Start string `json:"start"`

	// End is when the window closes, from 00:00 to 24:00. An end before the
	// start lies on the next day.
	//
	// +kubebuilder:validation:Pattern=`^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$`
	// +kubebuilder:validation:MaxLength=5
	End string `json:"end"`
}

// Exclusion is a day or a range of days on which no Move starts, such as a
// holiday or a change freeze.
//
// +kubebuilder:validation:XValidation:rule="!has(self.end) || self.end >= self.start",message="end must not be before start"
type Exclusion struct {
	// Name says what the exclusion is for. It appears in the policy's status.
	//
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Name string `json:"name,omitempty"`

	// Start is the first excluded day.
	Start Date `json:"start"`

	// End is the last excluded day. It defaults to start.
	//
	// +optional
	End Date `json:"end,omitempty"`

	// Timezone is the zone in which the days begin and end. It defaults to
	// that of the first maintenance window, or UTC if there is none.
	//
	// +optional
	Timezone Timezone `json:"timezone,omitempty"`
}
