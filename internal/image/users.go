package image

import (
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Account is a user of an image.
type Account struct {
	files.Owner
	Name, Home string
}

// lookUp gives the fields of the line of /etc/passwd or /etc/group with a name or a number.
func lookUp(table, wanted string, least int) []string {
	for line := range strings.Lines(table) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= least && (fields[0] == wanted || fields[2] == wanted) {
			return fields
		}
	}
	return nil
}

// Account reads USER[:GROUP], by names or numbers. Nothing means root, and a number needs no entry.
func (i *Image) Account(typed string) (account Account, known bool) {
	user, group, _ := strings.Cut(typed, ":")
	if user == "" || user == "root" {
		user = "0"
	}
	account = Account{Name: user, Home: "/"}
	gid := "0"
	if fields := lookUp(i.ReadFile("/etc/passwd"), user, 6); fields != nil {
		account.Name, user, gid, account.Home = fields[0], fields[2], fields[3], fields[5]
	} else if user == "0" {
		account.Name, account.Home = "root", "/root"
	}
	if group != "" && group != "root" {
		if gid = group; strings.Trim(group, "0123456789") != "" {
			gid = append(lookUp(i.ReadFile("/etc/group"), group, 3), "", "", "")[2]
		}
	} else if group == "root" {
		gid = "0"
	}
	uid, userErr := strconv.ParseUint(user, 10, 31)
	number, groupErr := strconv.ParseUint(gid, 10, 31)
	account.Owner = files.Owner{UID: int(uid), GID: int(number)}
	return account, userErr == nil && groupErr == nil
}
