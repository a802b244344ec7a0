package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

const (
	// patience is how long a registry may be silent.
	patience = time.Minute
	// tries is how often a download may break off without getting any further.
	tries = 3
)

// ErrInterrupted is in the error of a pull that may work the next time. The layers that it got are worth keeping.
var ErrInterrupted = errors.New("run the command again to go on")

// Pull gets an image from its registry, with the credentials that Docker would use.
func (g *Getter) Pull(typed string) (*image.Image, error) {
	var options []name.Option
	if g.PlainHTTP {
		options = append(options, name.Insecure)
	}
	stored, reference, err := ParseName(typed, options...)
	if err != nil {
		return nil, err
	}
	r, err := g.connect(reference.Context())
	if err != nil {
		return nil, err
	}
	_, _, digest := image.Split(stored.Name)
	stream, err := r.manifest(reference.Identifier())
	data, err := readDocument(digest, stream, err)
	if err != nil {
		return nil, err
	}
	g.Progress.Say("pulling %s, whose digest is %s", stored.Name, image.DigestOf(data))
	return g.get(r, data, stored)
}

// registry is an origin that is one repository.
type registry struct {
	*Getter
	repository name.Repository
	client     *http.Client
	anonymous  bool
}

func (g *Getter) connect(repository name.Repository) (*registry, error) {
	credentials, err := authn.DefaultKeychain.Resolve(repository)
	if err != nil {
		return nil, fmt.Errorf("cannot get the credentials for %s from Docker's config.json or its helper: %w", repository.RegistryStr(), err)
	}
	trusted, err := trust.FindHost(nil)
	if err != nil {
		return nil, err
	}
	wire := http.DefaultTransport.(*http.Transport).Clone()
	wire.TLSClientConfig, wire.ResponseHeaderTimeout, wire.DisableCompression = &tls.Config{RootCAs: trusted.Pool()}, patience, true
	r := &registry{Getter: g, repository: repository, anonymous: credentials == authn.Anonymous}
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	signed, err := transport.NewWithContext(ctx, repository.Registry, credentials,
		transport.NewUserAgent(guard{wire, g.PlainHTTP}, "paddock"), []string{repository.Scope(transport.PullScope)})
	if err != nil {
		return nil, r.explain(err)
	}
	r.client = &http.Client{Transport: signed}
	return r, nil
}

// guard keeps credentials and names off an open wire. The library would try one for any private address, and follows redirects to one.
type guard struct {
	http.RoundTripper
	plain bool
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	if address, _ := netip.ParseAddr(host); request.URL.Scheme != "https" && !g.plain && host != "localhost" && !address.IsLoopback() {
		return nil, errors.New("plain HTTP is only for loopback, or with --plain-http")
	}
	return g.RoundTripper.RoundTrip(request)
}

func (r *registry) explain(err error) error {
	const longest = 400
	host, said := r.repository.RegistryStr(), text.Clip(text.Line(text.RedactURLs(err.Error())), longest)
	var refusal *transport.Error
	var unknown *tls.CertificateVerificationError
	var unreachable net.Error
	if errors.As(err, &refusal) {
		switch status := refusal.StatusCode; {
		case (status == http.StatusUnauthorized || status == http.StatusForbidden) && r.anonymous:
			return fmt.Errorf("%s has no such image, or wants credentials; Paddock takes those of `docker login %[1]s`, from $DOCKER_CONFIG or ~/.docker/config.json", host)
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			return fmt.Errorf("%s has no such image, or refuses your credentials; renew them with `docker login %[1]s`", host)
		case status == http.StatusNotFound:
			return fmt.Errorf("%s does not have it; check the name and the tag", host)
		case status != http.StatusTooManyRequests && status < http.StatusInternalServerError:
			return fmt.Errorf("%s refuses: %s", host, said)
		}
		return fmt.Errorf("%s fails: %s; %w", host, said, ErrInterrupted)
	}
	switch {
	case strings.Contains(said, "HTTP response to HTTPS client"):
		return fmt.Errorf("%s speaks plain HTTP, which anybody on the way can read and change; --plain-http allows that", host)
	case errors.As(err, &unknown):
		return fmt.Errorf("%s is not trusted: %w; name its authority's certificate in SSL_CERT_FILE", host, unknown.Err)
	case errors.As(err, &unreachable), errors.Is(err, errBrokeOff):
		return fmt.Errorf("cannot get it from %s: %s; check the network and HTTPS_PROXY, and %w", host, said, ErrInterrupted)
	}
	return errors.New(said)
}

// fetch gives a body from an offset on. Reading it fails if the registry goes silent.
func (r *registry) fetch(path string, offset int64, accept ...types.MediaType) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(context.Background())
	// The transport puts in the scheme that the registry has answered to.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		fmt.Sprintf("%s://%s/v2/%s/%s", r.repository.Scheme(), r.repository.RegistryStr(), r.repository.RepositoryStr(), path), nil)
	if err != nil {
		cancel()
		return nil, err
	}
	if len(accept) > 0 {
		request.Header.Set("Accept", strings.Join(text.Convert[string](accept), ","))
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := r.client.Do(request)
	if err != nil {
		cancel()
		return nil, err
	}
	body := &watchedBody{response.Body, cancel}
	response.Body = body
	if err = transport.CheckError(response, http.StatusOK, http.StatusPartialContent); err == nil && response.StatusCode == http.StatusOK {
		_, err = io.CopyN(io.Discard, body, offset)
	}
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return body, nil
}

var errBrokeOff = errors.New("the answer broke off")

type watchedBody struct {
	io.ReadCloser
	cancel func()
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	defer time.AfterFunc(patience, b.cancel).Stop()
	n, err := b.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

func (r *registry) manifest(identifier string) (io.ReadCloser, error) {
	body, err := r.fetch("manifests/"+identifier, 0, types.OCIImageIndex, types.DockerManifestList, types.OCIManifestSchema1, types.DockerManifestSchema2)
	data, err := readDocument("", body, err)
	if err != nil {
		return nil, r.explain(err)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (r *registry) blob(digest string) (io.ReadCloser, error) {
	return &download{registry: r, path: "blobs/" + digest}, nil
}

// layer takes no address from the manifest: a layer comes from the registry that was named, or from where that sends us.
func (r *registry) layer(blob v1.Descriptor, plain, label string, add func(io.Reader) error) error {
	if r.HasLayer(plain) {
		r.Progress.Say("%s: here already", label)
		return nil
	}
	body := &download{registry: r, path: "blobs/" + blob.Digest.String()}
	defer body.Close()
	stream, done := r.Progress.Track(label, blob.Size, r.Input(body))
	err := add(stream)
	done(err)
	return cmp.Or(body.failure, err)
}

// download is a blob that goes on where it broke off.
type download struct {
	*registry
	path    string
	body    io.ReadCloser
	offset  int64
	failure error
}

func (d *download) Read(buffer []byte) (n int, err error) {
	for try := 1; d.failure == nil; try++ {
		if err = nil; d.body == nil {
			d.body, err = d.fetch(d.path, d.offset)
		}
		if err == nil {
			n, err = d.body.Read(buffer)
			if d.offset += int64(n); err == nil || errors.Is(err, io.EOF) {
				return n, err
			}
		}
		if _ = d.Close(); n > 0 {
			return n, nil
		}
		if err = d.explain(err); try == tries || !errors.Is(err, ErrInterrupted) {
			d.failure = err
		} else {
			time.Sleep(time.Duration(try-1) * time.Second)
		}
	}
	return 0, d.failure
}

func (d *download) Close() (err error) {
	if d.body != nil {
		err, d.body = d.body.Close(), nil
	}
	return err
}
