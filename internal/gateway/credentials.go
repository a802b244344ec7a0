package gateway

import (
	"encoding/base64"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

// credentials are the secrets of one request's host. The zero value is for a host without any.
type credentials struct {
	// headers are to be set, and hold real values.
	headers map[string]string
	mask    mask
}

// findCredentials lets a request to a secret's host carry that secret or no credential at all.
// With any other, injected code could upload the project to a stranger's account there.
func findCredentials(r *http.Request, target policy.Target, overTLS bool, all []secret.Secret) (credentials, policy.Verdict) {
	own := slices.DeleteFunc(slices.Clone(all), func(s secret.Secret) bool { return !s.Host.Binds(target) })
	if len(own) == 0 {
		return credentials{}, policy.Verdict{Action: policy.Allow}
	}
	refuse := func(s secret.Secret, fix, format string, args ...any) (credentials, policy.Verdict) {
		return credentials{}, policy.Verdict{Rule: fmt.Sprintf("secret %s (%s)", s.Variable, s.Host.Origin), Reason: fmt.Sprintf(format, args...), Fix: fix}
	}
	const foreign = "this host takes only the credential in $%s, and %s holds another"
	headers := map[string]string{}
	for name, values := range r.Header {
		if !isCredentialHeader(name, values) && !slices.ContainsFunc(own, func(s secret.Secret) bool { return plainName(s.Header) == plainName(name) }) {
			continue
		}
		s, filled, matched := match(own, target, name, values)
		switch {
		case len(values) == 1 && values[0] == "":
		case !matched && s.Placeholder != "" && s.Header != name:
			return refuse(s, fmt.Sprintf("--secret %s:%s=%s", s.Variable, clip(name), s.Host), "$%s is for the %s header, and came in %s", s.Variable, s.Header, clip(name))
		case !matched && s.Placeholder != "":
			return refuse(s, "", "$%s came in a form, with a user name or on a port that its [[secret]] does not allow", s.Variable)
		case !matched:
			return refuse(own[0], "", foreign, own[0].Variable, "the "+clip(name)+" header")
		case !overTLS && !s.PlainHTTP:
			return refuse(s, fmt.Sprintf("--secret %s=http://%s", s.Variable, s.Host), "$%s is sent over TLS only; use https", s.Variable)
		default:
			headers[name] = filled
		}
	}
	for name := range parameters(r.URL.RawQuery) {
		if isCredentialParameter(name) {
			return refuse(own[0], "", foreign, own[0].Variable, "the URL's parameter "+clip(name))
		}
	}
	if strings.EqualFold(r.Method, http.MethodTrace) {
		return refuse(own[0], "", "TRACE would send the secret back")
	}
	return credentials{headers, newMask(own, headers)}, policy.Verdict{Action: policy.Allow}
}

// match gives the secret that a header asks for, and its real value. Failing that, it gives any secret that the header names.
func match(own []secret.Secret, target policy.Target, name string, values []string) (named secret.Secret, filled string, ok bool) {
	// From the last, since a later layer wins.
	for _, s := range slices.Backward(own) {
		if s.Header == name && len(values) == 1 && s.Host.Grants(target) {
			if filled, ok := fill(values[0], s); ok {
				return s, filled, true
			}
		}
		user, password, _ := parseBasic(values[0])
		if strings.Contains(values[0]+user+password, s.Placeholder) && named.Header != name {
			named = s
		}
	}
	return named, "", false
}

// longestLabel bounds what may stand beside a placeholder. Tokens are longer.
const longestLabel = 19

// fill takes P, Scheme P, Scheme name="P", and Basic with P as the password or as the user.
func fill(value string, s secret.Secret) (string, bool) {
	if user, password, isBasic := parseBasic(value); isBasic {
		switch {
		case password == s.Placeholder && (user == s.User || s.User == "" && (len(user) <= longestLabel || strings.Contains(user, "@"))):
			return basic(user, s.Value), true
		case user == s.Placeholder && slices.Contains([]string{"", "x", "X", "x-oauth-basic", "api_token"}, password):
			return basic(s.Value, password), true
		}
		return "", false
	}
	before, after, found := strings.Cut(value, s.Placeholder)
	labels := strings.FieldsFunc(before, func(c rune) bool { return strings.ContainsRune(` ="`, c) })
	isOdd := func(label string) bool {
		return len(label) > longestLabel || strings.Trim(strings.ToLower(label), "abcdefghijklmnopqrstuvwxyz-_") != ""
	}
	apart := before == "" || strings.ContainsAny(before[len(before)-1:], ` ="`)
	if !found || !apart || after != "" && after != `"` || len(labels) > 2 || slices.ContainsFunc(labels, isOdd) {
		return "", false
	}
	return before + s.Value + after, true
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func parseBasic(value string) (user, password string, ok bool) {
	return (&http.Request{Header: http.Header{"Authorization": {value}}}).BasicAuth()
}

// plainName spells a header or a parameter one way, since some servers take - and _ alike.
func plainName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func endsInAny(name, endings string) bool {
	return slices.ContainsFunc(strings.Fields(endings), func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// isCredentialName goes by how a name ends. Servers are free to choose others.
func isCredentialName(name string) bool {
	name = strings.ReplaceAll(name, "-", "")
	return endsInAny(name, "authorization authentication auth token secret password credential credentials jwt "+
		"apikey apikeyid appkey applicationkey accesskey accesskeyid authkey secretkey privatekey subscriptionkey licensekey") &&
		!endsInAny(name, "csrftoken xsrftoken pagetoken nexttoken continuationtoken paginationtoken synctoken idempotencytoken clienttoken")
}

func isCredentialHeader(name string, values []string) bool {
	name = plainName(name)
	if name == "sec-websocket-protocol" {
		// Browsers cannot set headers on a WebSocket, so services take keys here.
		offered := plainName(strings.Join(values, ","))
		return slices.ContainsFunc([]string{"key", "token", "bearer", "auth"}, func(word string) bool { return strings.Contains(offered, word) })
	}
	return name == "cookie" || isCredentialName(name)
}

func isCredentialParameter(name string) bool {
	return name == "key" || name == "sig" || isCredentialName(name)
}

// parameters gives a query's plain names and values, split as any server might.
func parameters(query string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
			name, value, _ := strings.Cut(pair, "=")
			if decoded, err := url.QueryUnescape(name); err == nil {
				name = decoded
			}
			if decoded, err := url.QueryUnescape(value); err == nil {
				value = decoded
			}
			if !yield(plainName(strings.Trim(name, "[] ")), value) {
				return
			}
		}
	}
}

func (c credentials) put(out *http.Request) {
	for name, value := range c.headers {
		out.Header.Set(name, value)
	}
	if c.mask != nil {
		// They come after the checks.
		out.Trailer = nil
		// Compressed messages could not be masked.
		out.Header.Del("Sec-WebSocket-Extensions")
	}
}

func (c credentials) cleanHeader(header http.Header) {
	if c.mask == nil {
		return
	}
	// A session that the secret bought is as good as the secret.
	header.Del("Set-Cookie")
	for _, values := range header {
		for i := range values {
			values[i] = c.mask.text(values[i])
		}
	}
}

func (c credentials) cleanReply(reply *http.Response) error {
	if c.mask == nil {
		return nil
	}
	c.cleanHeader(reply.Header)
	if encoding := reply.Header.Get("Content-Encoding"); encoding == "" || strings.EqualFold(encoding, "identity") {
		reply.Body = &maskedBody{ReadCloser: reply.Body, mask: c.mask}
	}
	return nil
}
