package dashboard_test

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// get takes headers as names and values in turn.
func get(url string, headers ...string) (status int, body string) {
	r := is.Must(http.NewRequest(http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(is.Must(io.ReadAll(response.Body)))
}

func TestStrangersAreTurnedAway(t *testing.T) {
	const token = "open-sesame-1234"
	open, locked := newSite(t, dashboard.Config{}).url, newSite(t, dashboard.Config{Token: token}).url
	for _, path := range []string{"/", "/app.js", "/metrics", "/socket"} {
		served := map[bool]int{true: http.StatusBadRequest, false: http.StatusOK}[path == "/socket"] // it wants an upgrade
		for _, c := range []struct {
			url     string
			headers []string
			want    int
		}{
			{open, nil, served},
			{open, []string{"Origin", open}, served},
			{open, []string{"Origin", "http://elsewhere.test"}, http.StatusForbidden},
			{open, []string{"Origin", "null"}, http.StatusForbidden},
			{open, []string{"Host", "rebound.test", "Origin", "http://rebound.test"}, http.StatusForbidden},
			{locked, nil, http.StatusUnauthorized},
			{locked, []string{"Authorization", "Bearer " + token + "5"}, http.StatusUnauthorized},
			{locked, []string{"Authorization", "Bearer " + token}, served},
			{locked, []string{"Authorization", "Bearer " + token, "Origin", "http://elsewhere.test"}, http.StatusForbidden},
		} {
			if got, _ := get(c.url+path, c.headers...); got != c.want {
				t.Errorf("%s with %q: got %d, want %d", path, c.headers, got, c.want)
			}
		}
	}
	status, _ := get(locked + "/?token=guess")
	is.Equal(t, status, http.StatusUnauthorized)
}

func TestReadOnlyHoldsWithoutThePage(t *testing.T) {
	s := newSite(t, dashboard.Config{ReadOnly: true})
	is.Must(s.fleet.Settled(t.Context()))
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.url, "http")+"/socket", nil)
	is.OK(t, err)
	defer response.Body.Close()
	defer conn.Close()
	for _, call := range []string{
		`{"id":1,"op":"set","executable":"alpha","object":"counter","property":"value","text":"5"}`,
		`{"id":2,"op":"send","executable":"alpha","text":"(achieve :receiver counter :content (add :n 1))"}`,
	} {
		is.OK(t, conn.WriteMessage(websocket.TextMessage, []byte(call)))
		var end struct{ Error string }
		is.OK(t, conn.ReadJSON(&end))
		is.Mentions(t, end.Error, "--read-only")
	}
	is.Equal(t, is.Must(object.Get[int](t.Context(), s.alpha.Local("counter"), "value")), 0)
}

func TestMetricsCoverEveryExecutable(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	is.Must(s.fleet.Settled(t.Context()))
	is.OK(t, s.beta.Close())
	is.Eventually(t, "beta is down", func() bool {
		all, _ := s.fleet.Snapshot()
		return len(all) == 2 && all[1].State == fleet.Down
	})
	_, text := get(s.url + "/metrics")
	is.Mentions(t, text, `bond_up{executable="alpha"} 1`, `bond_up{executable="beta"} 0`, "# TYPE bond_messages_received_total counter",
		`bond_handler_duration_seconds_bucket{executable="alpha",le="0.001024"}`, `bond_dead_letters_total{executable="alpha"} 0`)
	is.Equal(t, strings.Count(text, `"beta"`), 1)
}
