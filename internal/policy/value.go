package policy

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const noLimit = "none"

// ParseLimit reads a limit as people type it. "none" gives zero.
func ParseLimit(name control.Name, typed string) (int64, error) {
	value := strings.ToLower(strings.Join(strings.Fields(typed), " "))
	if value == noLimit || value == "unlimited" {
		return 0, nil
	}
	var number, least, most int64
	var err error
	var example string
	switch name {
	case control.CPUs:
		example, least, most = "a number of cores, such as 1.5", 10, 1<<20
		var cores float64
		if cores, err = strconv.ParseFloat(value, 64); math.Abs(cores) < math.MaxInt32 {
			number = int64(math.Round(cores * 1000))
		}
	case control.Pids:
		example, least, most = "a whole number, such as 512", 1, 1<<22
		number, err = strconv.ParseInt(value, 10, 64)
	case control.CPUTime, control.Timeout:
		example, least, most = "a time with its unit, such as 90s, 10m or 1h30m", int64(time.Millisecond), int64(10*365*24*time.Hour)
		number, err = parseDuration(value)
	case control.DiskIO:
		example, least, most = "a size a second, such as 50M", 64<<10, 1<<50
		number, err = parseSize(strings.TrimSuffix(value, "/s"))
	case control.Memory:
		example, least, most = "a size with its unit, such as 512M or 2G", 4<<20, 1<<50
		number, err = parseSize(value)
	default:
		example, least, most = "a size with its unit, such as 500M or 10G", 1<<20, 1<<50
		number, err = parseSize(value)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("cannot read %q: write %s, or %s", typed, example, noLimit)
	case number < least || number > most:
		return 0, fmt.Errorf("%q is not between %s and %s: write %s, or %s",
			typed, FormatLimit(name, least), FormatLimit(name, most), example, noLimit)
	}
	return number, nil
}

// parseSize takes every unit as a power of 1024, as Docker does, and also Kubernetes' "2Gi".
func parseSize(value string) (int64, error) {
	if strings.HasSuffix(value, "i") {
		value += "b"
	}
	return units.RAMInBytes(value)
}

func parseDuration(value string) (int64, error) {
	spelled := strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "days", "d", "day", "d")
	value = spelled.Replace(value)
	if days, err := strconv.ParseUint(strings.TrimSuffix(value, "d"), 10, 16); err == nil && strings.HasSuffix(value, "d") {
		return int64(days) * int64(24*time.Hour), nil
	}
	duration, err := time.ParseDuration(value)
	return int64(duration), err
}

// FormatLimit is the reverse of ParseLimit.
func FormatLimit(name control.Name, number int64) string {
	switch {
	case number == 0:
		return noLimit
	case name == control.CPUs:
		return strconv.FormatFloat(float64(number)/1000, 'f', -1, 64)
	case name == control.Pids:
		return strconv.FormatInt(number, 10)
	case name == control.CPUTime || name == control.Timeout:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(number).String())
	case name == control.DiskIO:
		return text.Size(number) + "/s"
	}
	return text.Size(number)
}

// parsePath refuses whatever looks as if it would be expanded and would not: such a rule
// would match nothing, and a hide rule would fail without a sign.
func parsePath(value string, places Places) (string, error) {
	rest, inHome := strings.CutPrefix(value, "~")
	switch {
	case strings.TrimSpace(value) == "":
		return "", errors.New("the path is empty")
	case value != strings.TrimSpace(value) || strings.ContainsFunc(value, unicode.IsControl):
		return "", fmt.Errorf("%q has a space at one end or a control character; remove it", value)
	case strings.Contains(value, "$") || strings.Count(value, "%") > 1:
		return "", fmt.Errorf("%q has a variable, and variables are not expanded; write the path out, or start it with ~/", value)
	case strings.ContainsAny(value, "*?"):
		return "", fmt.Errorf("%q has a wildcard, and wildcards are not expanded; name each file, or their folder", value)
	case strings.Contains(value, `\`):
		return "", fmt.Errorf("%q has a backslash; separate folders with /", value)
	case inHome && rest != "" && rest[0] != '/':
		return "", fmt.Errorf("%q: only ~/ is expanded; write the path out", value)
	case inHome:
		return filepath.Join(places.Home, rest), nil
	case filepath.IsAbs(value):
		return filepath.Clean(value), nil
	}
	return filepath.Join(places.Base, value), nil
}

func checkVariableName(name string) error {
	plain := func(c rune) bool {
		return c < unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_.-", c))
	}
	if name == "" || strings.TrimFunc(name, plain) != "" {
		name, _, _ = strings.Cut(name, "=")
		return fmt.Errorf("%q is not a variable's name; write just the name, such as NODE_ENV", name)
	}
	return nil
}
