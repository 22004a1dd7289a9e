package verb

import (
	"bufio"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Interactive reports whether a person can see a question and answer it.
func Interactive(cmd *cobra.Command) bool {
	terminal := func(stream any) bool {
		file, ok := stream.(*os.File)
		return ok && term.IsTerminal(int(file.Fd()))
	}
	return terminal(cmd.InOrStdin()) && terminal(cmd.ErrOrStderr())
}

// Ask puts a yes-or-no question. It takes an interrupt, or the end of the input, for a no.
func Ask(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question + " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-cmd.Context().Done():
		return false
	case line := <-answer:
		return line == "y" || line == "yes"
	}
}
