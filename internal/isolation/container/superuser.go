package container

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// superuser is what a guest has whose commands are root.
type superuser struct {
	*steward
	// written are the folders that may come to hold files of other owners than the guest's root.
	written []string
	image   *image.Image
	// upper takes the writes to the system, and owners are those that were set in it.
	upper  string
	owners map[string]image.Attributes
	// ready is when that was done, in a step of a build.
	ready int64
}

// newSuperuser settles the guest's ids.
func (c *Container) newSuperuser() (*superuser, error) {
	i := c.ids
	if !i.privileged {
		i.subordinate = findSubordinate()
	}
	s, err := startSteward(i)
	if err != nil {
		c.options.Say(fmt.Sprintf("cannot use your subordinate ids (%v); chown and changes of user will only seem to work", err))
		s, err = startSteward(c.ids)
	}
	return &superuser{steward: s}, err
}

// watch comes before anything is written.
func (s *superuser) watch(spec isolation.Spec, filesystem isolation.Filesystem, l layout) {
	s.image, s.upper, s.owners = filesystem.Image, filepath.Join(spec.Scratch, systemUpper), l.Layered.Owners
	if !s.ids.many() {
		return
	}
	// Root can read and remove all in there as it is.
	if !s.ids.privileged {
		s.written = []string{spec.Scratch}
	}
	for _, m := range filesystem.Mounts {
		if m.Kind == isolation.Private && !files.WithinAny(s.written, m.Source) {
			s.written = append(s.written, m.Source)
		}
	}
	for _, folder := range s.written {
		noteOwned(spec.Trail, folder)
	}
}

// noteReady tells the files that were copied up to get their owners from those that a step changes.
func (s *superuser) noteReady() {
	now := time.Now()
	s.ready = now.UnixNano()
	files.AwaitClock(now)
}

// HasOtherUsers reports whether root inside can expect them to be real.
func HasOtherUsers() bool {
	i := chooseIDs()
	return i.block || !i.privileged && findSubordinate() != nil
}

// end comes when the guest is dead. All that it wrote is then its root's, as if it had had no other user.
func (s *superuser) end() error {
	if s == nil {
		return nil
	}
	defer s.stop()
	if _, err := s.do(errand{Reclaim: s.written}); err != nil {
		return fmt.Errorf("%w: %w", isolation.ErrStranded, err)
	}
	return nil
}

// sweepOwned is end for a guest whose supervisor died.
func (c *Container) sweepOwned(folders []string) error {
	if len(folders) == 0 {
		return nil
	}
	i := c.ids
	if !i.privileged {
		i.subordinate = findSubordinate()
	}
	s, err := startSteward(i)
	if err != nil {
		return err
	}
	defer s.stop()
	_, err = s.do(errand{Reclaim: folders})
	return err
}

// DiskUsage implements isolation.Rooted.
func (r *running) DiskUsage(folders ...string) (int64, error) {
	if r.superuser == nil {
		return files.Usage(folders...)
	}
	return r.superuser.do(errand{Measure: folders})
}

// PackSystem implements isolation.Rooted.
func (r *running) PackSystem(to io.Writer) error {
	s := r.superuser
	if s == nil || s.image == nil {
		return errors.New("only root in an image makes a layer")
	}
	r.Kill()
	r.Wait()
	truths, err := s.image.Attributes()
	if err != nil {
		return err
	}
	from, packed, err := os.Pipe()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		_, err := s.do(errand{Pack: s.upper, Since: s.ready}, packed)
		done <- err
	}()
	err = archive.Rewrite(to, from, func(header *tar.Header) bool {
		name := path.Join("/", header.Name)
		// The guest was not shown these, so it cannot have meant to change them.
		_, shown := s.owners[name]
		if truth, differs := truths[name]; differs && !shown && header.Uid == 0 && header.Gid == 0 {
			if header.Uid, header.Gid = truth.UID, truth.GID; header.Mode == truth.ShownMode() {
				header.Mode = truth.Mode
			}
		}
		return true
	})
	_ = from.Close()
	return cmp.Or(err, <-done)
}
