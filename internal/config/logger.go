package config

import (
	"log/slog"
	"os"
)

// Logger returns the logger of one rank. Each package adds .With("component", name).
// A user's logger, if not nil, gets every record and applies its own level.
// Otherwise the log setting decides what goes to standard error, by default nothing.
func Logger(s *Settings, user *slog.Logger, rank int) *slog.Logger {
	if user != nil {
		return user.With("rank", rank)
	}
	level := Log.Get(s)
	if level == LogOff {
		return slog.New(slog.DiscardHandler)
	}
	least := [...]slog.Level{LogError: slog.LevelError, LogWarn: slog.LevelWarn, LogInfo: slog.LevelInfo, LogDebug: slog.LevelDebug}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: least[level]})).With("rank", rank)
}
