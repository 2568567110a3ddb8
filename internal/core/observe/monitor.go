package observe

import "strings"

// A monitor's executable is known by its name, and its routine questions come from one
// object. So executables and other monitors can leave it out of the picture.
const (
	MonitorPrefix = "bondmon-"
	Poller        = "monitor"
)

// IsMonitor reports whether an executable's name is a monitor's.
func IsMonitor(executable string) bool { return strings.HasPrefix(executable, MonitorPrefix) }

// IsAtMonitor reports whether a name such as object@executable is of something in a monitor.
func IsAtMonitor(party string) bool {
	if len(party) <= len(MonitorPrefix) {
		return false
	}
	_, executable, _ := strings.Cut(party, "@")
	return IsMonitor(executable)
}

// IsPoller reports whether a name is that of the object which asks a monitor's routine questions.
func IsPoller(party string) bool { return strings.HasPrefix(party, Poller+"@"+MonitorPrefix) }
