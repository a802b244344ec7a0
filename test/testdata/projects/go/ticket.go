// Package ticket names things.
package ticket

import "github.com/google/uuid"

// For gives the same ticket for the same name.
func For(name string) string { return uuid.NewSHA1(uuid.NameSpaceDNS, []byte(name)).String() }
