package facilitation

import (
	_ "embed"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

//go:embed RunModule.java
var runModule []byte

// inheritedJars are the class path of the TRIPS Facilitator. Its :class modules
// run in its JVM, so they need not list these.
var inheritedJars = []string{"TRIPS.Facilitator.jar", "TRIPS.KQML.jar", "TRIPS.util.jar"}

// runClass prepares a JVM. TRIPS constructs and runs a module itself, so one
// need not have a main method; RunModule does the same, but takes a JDK.
func (m *module) runClass(class string, urls kqml.Value, argv []string) error {
	if strings.HasPrefix(class, "-") || strings.HasPrefix(class, "@") {
		return fault.Errorf(object.ErrBadArgument, "%.80s is not the name of a class", class)
	}
	paths, err := classPath(urls)
	if err != nil {
		return err
	}
	folder, jars := findLibraries(paths)
	paths = append(paths, jars...)
	args := []string{"-Dfile.encoding=UTF-8", "-cp", strings.Join(paths, string(os.PathListSeparator))}
	env := os.Environ()
	if base := tripsBase(folder); base != "" {
		args = append(args, "-DTRIPS.TRIPS_BASE="+base)
		env = append(env, "TRIPS_BASE="+base)
	}
	if hasCompiler() {
		source, err := m.writeRunner()
		if err != nil {
			return err
		}
		args = append(args, source)
	}
	m.cmd = exec.Command("java", slices.Concat(args, []string{class}, argv)...)
	m.cmd.Env = env
	return nil
}

// writeRunner saves RunModule.java until the module's cleanUp, and returns its path.
func (m *module) writeRunner() (string, error) {
	dir, err := os.MkdirTemp("", "bond-module")
	if err != nil {
		return "", err
	}
	m.cleanUp = func() { _ = os.RemoveAll(dir) }
	source := filepath.Join(dir, "RunModule.java")
	if err := os.WriteFile(source, runModule, 0o600); err != nil {
		m.cleanUp()
		return "", err
	}
	return source, nil
}

func hasCompiler() bool {
	java, _ := exec.LookPath("java")
	java, _ = filepath.EvalSymlinks(java)
	_, err := exec.LookPath(filepath.Join(filepath.Dir(java), "javac"))
	return err == nil
}

// classPath takes one path or file URL, or a list of them, and adds $CLASSPATH.
func classPath(urls kqml.Value) ([]string, error) {
	if urls.Kind() != kqml.KindList && !urls.IsZero() {
		urls = kqml.List(urls)
	}
	var paths []string
	for item := range urls.Items() {
		path := item.Text()
		if strings.Contains(path, "://") || strings.HasPrefix(path, "file:") {
			u, err := url.Parse(path)
			if err != nil || u.Scheme != "file" {
				return nil, fault.Errorf(object.ErrBadArgument, "%.200s in :urlclasspath is neither a path nor a file URL", path)
			}
			path = u.Path
		}
		paths = append(paths, filepath.SplitList(path)...)
	}
	paths = append(paths, filepath.SplitList(os.Getenv("CLASSPATH"))...)
	if len(paths) == 0 {
		return []string{"."}, nil
	}
	return paths, nil
}

// findLibraries returns the first folder that has any of the inherited jars, and
// their paths. TRIPS installs its programs in bin and all its jars in etc/java, so
// it tries $TRIPS_BASE, the folders of the module's own jars, and this program's.
func findLibraries(classPath []string) (folder string, jars []string) {
	var folders []string
	if base := os.Getenv("TRIPS_BASE"); base != "" {
		folders = append(folders, filepath.Join(base, "etc", "java"))
	}
	for _, path := range classPath {
		if strings.EqualFold(filepath.Ext(path), ".jar") {
			folders = append(folders, filepath.Dir(path))
		}
	}
	if program, err := os.Executable(); err == nil && filepath.Base(filepath.Dir(program)) == "bin" {
		folders = append(folders, filepath.Join(filepath.Dir(program), "..", "etc", "java"))
	}
	for _, folder := range folders {
		for _, name := range inheritedJars {
			jar := filepath.Join(folder, name)
			if _, err := os.Stat(jar); err == nil {
				jars = append(jars, jar)
			}
		}
		if len(jars) > 0 {
			return folder, jars
		}
	}
	return "", nil
}

// tripsBase returns the root of the installation whose jars are in folder, or ""
// if that is not known.
func tripsBase(folder string) string {
	if base := os.Getenv("TRIPS_BASE"); base != "" {
		return base
	}
	base, ok := strings.CutSuffix(folder, string(filepath.Separator)+filepath.Join("etc", "java"))
	if !ok {
		return ""
	}
	return base
}
