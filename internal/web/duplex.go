package web

import "net/http"

// Duplex is for a proxy. Without it the server closes a request's body when the reply begins, and a proxy that is still at that body breaks the reply off.
func Duplex(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})
}
