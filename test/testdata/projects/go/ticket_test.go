package ticket

import "testing"

func TestFor(t *testing.T) {
	if got := For("www.example.com"); got != "2ed6657d-e927-568b-95e1-2665a8aea6a2" {
		t.Fatal(got)
	}
}
