package launcher

import (
	"errors"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch"
)

func (j *Job) reach([]launch.Site, *config.Settings) (local bool, err error) {
	return false, errors.New("starting ranks on other hosts is not supported yet")
}
