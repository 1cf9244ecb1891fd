package config

import (
	"regexp"
	"slices"
	"strings"
)

// isSetting tells the variables that users set from those that launchers and tests use.
func isSetting(variable string) bool {
	rest, ours := strings.CutPrefix(variable, envPrefix)
	return ours && !slices.Contains([]string{"RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"}, rest) &&
		!strings.HasPrefix(rest, "JOB_") && !strings.HasPrefix(rest, "TEST_")
}

// packagingWords make up the names with which module files, Spack, EasyBuild and CMake say where a package is.
var packagingWords = strings.Fields(`ROOT HOME DIR DIRS BASE PREFIX PATH INSTALL INSTALLATION SRC SOURCE BUILD
	BIN LIB LIB64 LIBS LIBRARY LIBRARIES INC INCLUDE INCLUDES MAN DOC DOCS SHARE PKGCONFIG CMAKE EXAMPLES
	BASEDIR ROOTDIR BINDIR LIBDIR INCDIR INCLUDEDIR MANDIR MANPATH LIBPATH
	VERSION VER RELEASE MAJOR MINOR PATCH MODULE MODSHARE COMPILER CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS`)

// isForeign reports a variable that is no setting, and that another tool has named after this package.
// Any other unknown name is taken for a typing mistake.
func isForeign(variable string) bool {
	rest := strings.ToUpper(strings.TrimPrefix(variable, envPrefix))
	if !slices.ContainsFunc(strings.Split(rest, "_"), func(word string) bool { return !slices.Contains(packagingWords, word) }) {
		return true
	}
	// Kubernetes describes a Service called farside, or farside-anything, to every pod of its namespace.
	service, _ := regexp.MatchString(`(^|_)(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)$`, rest)
	return service
}

// isServiceURL reports the one variable of a Kubernetes Service whose name could also be a mistake for a setting.
func isServiceURL(variable, value string) bool {
	return strings.HasSuffix(variable, "_PORT") && strings.Contains(value, "://")
}
