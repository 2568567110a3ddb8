package observe_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestCredentialsAreKnownInAnyUsualSpelling(t *testing.T) {
	for name := range strings.FieldsSeq(`:accessToken access_token ACCESS-TOKEN accesstoken :AccessToken PGPASSWORD sslpassword
		password2 passwordAgain db.pwd dbPass userPIN clientSecret AWS_SECRET_ACCESS_KEY X-API-Key APIKey apikey
		privateKey w::password Set-Cookie login.credentials.user`) {
		if !observe.IsCredential(name) {
			t.Errorf("%s is not taken for a credential", name)
		}
	}
	for name := range strings.FieldsSeq(`:key public-key bypass spin ping :tokens tokenizer author secretary passfile : 7`) {
		if observe.IsCredential(name) {
			t.Errorf("%s is taken for a credential", name)
		}
	}
}

// secretTexts has, for each text, what is shown of it.
var secretTexts = map[string]string{
	"postgres://ann:hunter2@db:5432/x":              "postgres://ann:hidden@db:5432/x",
	"postgres://ann@corp:hu/n@t#er2@db/x":           "postgres://ann@corp:hidden@db/x",
	"redis://:12hunter2@db":                         "redis://:hidden@db",
	`"tcp://ann:a hunter2@db:1" is no address`:      `"tcp://ann:hidden@db:1" is no address`,
	"no such URL: postgres://ann:hunter...":         "no such URL: postgres://ann:hidden...",
	"nats://hunter2@one:4222,nats://hunter2@two":    "nats://hidden@one:4222,nats://hidden@two",
	"ann:hunter2@tcp(db:3306)/x":                    "ann:hidden@tcp(db:3306)/x",
	"ann:hunter2@db:5432":                           "ann:hidden@db:5432",
	"postgres://db/x?user=ann&password=hunter2&a=1": "postgres://db/x?user=ann&password=hidden&a=1",
	"https://h/?accessToken=hunter2 failed":         "https://h/?accessToken=hidden failed",
	"https://h/?pass%77ord=hunter2&key=hunter2":     "https://h/?pass%77ord=hidden&key=hidden",
	"host=db password=hunter2 user=ann":             "host=db password=hidden user=ann",
	`host=db password = 'a\' b=hunter2' user=ann`:   "host=db password = hidden user=ann",
	`host=db password=a\ b=hunter2&c;d`:             "host=db password=hidden",
	"host=db password='a hunter2":                   "host=db password=hidden",
	"user= password=hunter2":                        "user= password=hidden",
	"Server=db;Pwd=a hunter2;User Id=ann":           "Server=db;Pwd=hidden;User Id=ann",
	"Server=db; Password={a;hunter2};Uid=ann":       "Server=db; Password=hidden;Uid=ann",
	"Server=db;Pwd={a}};hunter2};Uid=ann":           "Server=db;Pwd=hidden;Uid=ann",
	`Server=db;Password="a"";hunter2";Uid=ann`:      "Server=db;Password=hidden;Uid=ann",
	"PGPASSWORD=hunter2\nHOME=/":                    "PGPASSWORD=hidden\nHOME=/",
	`{"user": "ann", "apiKey": "a hunter2"}`:        `{"user": "ann", "apiKey": hidden}`,
	`{"credentials": {"a": ["}", "hunter2"]}, "b"`:  `{"credentials": hidden, "b"`,
	"Host: h\nAuthorization: Basic hunter2\nA: b":   "Host: h\nAuthorization: hidden\nA: b",
	"sent Bearer hunter2 to it":                     "sent Bearer hidden to it",
	"psql --password hunter2 db":                    "psql --password hidden db",
	`found (login :Password "a hunter2" :user ann)`: "found (login :Password hidden :user ann)",
	"(do (set code (1 hunter2)) (token hunter2))":   "(do (set code hidden) (token hidden))",
	"(create :kind k :state (:code hunter2))":       "(create :kind k :state hidden)",
	"-----BEGIN EC PRIVATE KEY-----\nhunter2":       "-----BEGIN EC PRIVATE KEY-----hidden",
}

func TestTextsLoseTheirSecrets(t *testing.T) {
	for text, want := range secretTexts {
		is.Equal(t, observe.RedactText(text), want)
	}
}

func TestOtherTextsStayAsTheyAre(t *testing.T) {
	for _, text := range []string{
		"tls://beta@host:6200", "tcp://a@h:1,tcp://b@h:2", "ws://h:80/x?to=counter@alpha", "tcp://[::1]:6200", "tcp://h:port",
		"cannot reach tcp://h:1: counter@alpha is down", "postgres://ann@db/x?sslmode=require", "mailto:ann@example.org",
		"w::person@alpha", "property pin: the value is not a string", "the token is unknown", "key=value", ":password is missing",
	} {
		is.Equal(t, observe.RedactText(text), text)
	}
}

func TestARedactedErrorKeepsItsCause(t *testing.T) {
	err := observe.RedactError(fmt.Errorf("tcp://ann:hunter2@db: %w", io.EOF))
	is.Equal(t, err.Error(), "tcp://ann:hidden@db: EOF")
	is.Equal(t, errors.Is(err, io.EOF), true)
}

func TestSecretsAreHiddenAtAnyDepth(t *testing.T) {
	secrets := []string{
		"(set code hunter2)", `(SET "code" (a hunter2) hunter2)`, "(create :kind safe :name s :state (:code hunter2 :b :hunter2))",
		"(start-trusted :STATE hunter2)", "(login :accessToken hunter2)", "(apiKey hunter2)", "(password . hunter2)",
		`(run :args ("--password" "hunter2"))`, "(login :token :password hunter2)", "(open :Combination hunter2)",
		"`(login ,user :password hunter2)",
	}
	for text := range secretTexts {
		secrets = append(secrets, kqml.String(text).String())
	}
	wrappers := []string{"(task :do %s)", "(%s)", "(a b %s c)", "'%s", "(achieve :content %s)", `(("name" %s))`}
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range secrets {
		for range 8 {
			m := kqml.MustParseMessage("(achieve :receiver r :content " + text + ")")
			shown := observe.Redact(m, false, "combination").String() + observe.RedactValue("v", m.Content(), "combination").String()
			if strings.Contains(shown, "hunter") || !strings.Contains(shown, "hidden") {
				t.Fatalf("%s is shown as %s", text, shown)
			}
			text = fmt.Sprintf(wrappers[random.IntN(len(wrappers))], text)
		}
	}
}

func TestWhatIsNoSecretIsShown(t *testing.T) {
	for content, want := range map[string]string{
		"(set owner 'ada)":                        "(set owner 'ada)",
		"(set plan (set code 1))":                 `(set plan (set code "[hidden]"))`,
		"(set token 1)":                           `(set token "[hidden]")`,
		"(create :kind k :state (:a 1 :b (2 3)))": `(create :kind k :state (:a "[hidden]" :b "[hidden]"))`,
		"(status :state running :tokens 3)":       "(status :state running :tokens 3)",
	} {
		m := kqml.MustParseMessage("(achieve :content " + content + ")")
		is.Equal(t, observe.Redact(m, true).Content().String(), want)
	}
}
