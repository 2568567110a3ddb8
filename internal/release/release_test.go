package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bondkqml/bond/internal/testing/is"
)

func TestArchivesKeepPathsAndModes(t *testing.T) {
	files := []file{{"bondexec", 0o755, []byte("program")}, {"docs/wire.md", 0o644, []byte("text")}}
	var tarred, zipped bytes.Buffer
	is.OK(t, packTar(&tarred, "bond", files))
	is.OK(t, packZip(&zipped, "bond", files))
	fromTar := tar.NewReader(is.Must(gzip.NewReader(&tarred)))
	fromZip := is.Must(zip.NewReader(bytes.NewReader(zipped.Bytes()), int64(zipped.Len())))
	for i, want := range files {
		want.path = "bond/" + want.path
		header, entry := is.Must(fromTar.Next()), fromZip.File[i]
		is.Equal(t, file{header.Name, header.FileInfo().Mode(), is.Must(io.ReadAll(fromTar))}, want)
		is.Equal(t, file{entry.Name, entry.Mode(), is.Must(fs.ReadFile(fromZip, entry.Name))}, want)
	}
}

func TestNoticesAreOfWhatIsLinked(t *testing.T) {
	dir := t.TempDir()
	tree := fstest.MapFS{}
	for _, path := range []string{"a/LICENSE", "a/used/COPYING", "a/used/notice.go", "a/unused/LICENSE", "b/b.go"} {
		tree[path] = &fstest.MapFile{Data: []byte("terms of " + path)}
	}
	is.OK(t, os.CopyFS(dir, tree))
	text := string(is.Must(noticesOf([]linkedPackage{{"a v1", filepath.Join(dir, "a"), filepath.Join(dir, "a", "used")}})))
	is.Mentions(t, text, "a v1: LICENSE", "terms of a/LICENSE", "terms of a/used/COPYING")
	is.Equal(t, strings.Count(text, "terms of"), 2)
	is.Failure(t, is.Err(noticesOf([]linkedPackage{{"b v1", filepath.Join(dir, "b"), filepath.Join(dir, "b")}})), nil, "b v1 has no licence")
}

func TestFlagsAreChecked(t *testing.T) {
	is.Equal(t, is.Must(parseTargets("windows/arm64,linux/amd64,windows/arm64")), []target{{"windows", "arm64"}, {"linux", "amd64"}})
	is.Failure(t, is.Err(parseTargets("linux")), nil, "choose from")
	is.OK(t, checkVersion("v1.2.0-rc.1+5"))
	for _, version := range []string{"../v1", "v1 -s"} {
		is.Failure(t, checkVersion(version), nil, "-version v0.1.0")
	}
}
