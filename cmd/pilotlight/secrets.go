package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func secretsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secrets",
		Short: "Keep encrypted Secrets in git, and look after the age key",
		Long: `Secrets live in git, encrypted with sops to the cluster's age key, so that a
rebuild brings them back. The files are those that the sops program reads and writes.`,
		Example: `  pilotlight secrets set vpn/auth key
  pilotlight secrets edit vpn/auth
  pilotlight secrets list`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		secretsSetCommand(a), secretsGetCommand(a), secretsEditCommand(a), secretsUnsetCommand(a),
		secretsListCommand(a), secretsMendCommand(a), secretsRotateCommand(a), secretsExportCommand(a),
	)
	return cmd
}

func secretsListCommand(a *app) *cobra.Command {
	var repository repositoryFlags
	var keys keyFlags
	var cluster bootstrap.ClusterOptions
	files := []bootstrap.SecretFile{}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the encrypted files, their recipients, and whether your key opens them",
		Long: `Lists each sops file of --url, or else of the working copy around the current
folder. Outside any clone, it reads the repository that your cluster follows.
It needs no key, and shows no value.`,
		Example: `  pilotlight secrets list --url https://github.com/OWNER/fleet
  pilotlight secrets list --age-key-file backup.txt -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			opts := bootstrap.ListSecretsOptions{Events: a.ui.Event}
			if opts.Repository, err = a.readChecked(repository, ""); err != nil {
				return err
			}
			if opts.Keys, err = keys.read(cmd.Context(), a); err != nil {
				return err
			}
			// A folder that merely holds clones, such as a home folder, is not a repository's root.
			if opts.Repository.URL == "" && !isRegularFile(".sops.yaml") {
				found, err := a.findForReading(cmd.Context(), repository, cluster)
				if err != nil {
					return err
				}
				if found.URL != "" {
					opts.Repository = found
				}
			}
			files, err = bootstrap.ListSecrets(cmd.Context(), opts)
			if err == nil && a.output == outputText {
				a.ui.Close()
				printSecretFiles(a.ui, files, opts.Repository.URL)
			}
			return err
		},
	}
	cmd.Flags().SortFlags = false
	repository.add(cmd.Flags())
	cmd.Flags().Lookup("path").Usage = "list only the files of the cluster in this `folder`"
	cmd.Flags().Lookup("url").Usage = readInPlace
	keys.addFile(cmd.Flags())
	addClusterFlags(cmd.Flags(), &cluster)
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			Files []bootstrap.SecretFile `json:"files"`
			Error string                 `json:"error"`
		}{files, errorText}
	})
	return cmd
}

func printSecretFiles(out *ui.UI, files []bootstrap.SecretFile, url string) {
	rows := [][]string{{"FILE", "OPENS", "RECIPIENTS"}}
	for _, file := range files {
		opens, recipients := "no", file.Recipients
		if file.Opens {
			opens = "yes"
		}
		if file.OtherKeys {
			recipients = append(recipients, "(not only age)")
		}
		readers := strings.Join(recipients, ", ")
		if len(file.Readable) > 0 {
			readers += " (has values in the clear)"
		}
		rows = append(rows, []string{file.File, opens, readers})
	}
	switch {
	case len(files) > 0:
		out.Columns(rows)
	case url == "":
		out.Println("There is no encrypted file in this folder. To list a repository's, add --url.")
	default:
		out.Println("There is no encrypted file.")
	}
}

func secretsExportCommand(a *app) *cobra.Command {
	var opts bootstrap.ExportKeyOptions
	var recipients []string
	cmd := &cobra.Command{
		Use:   "export-key FILE",
		Short: "Save the age key of a living cluster, if you have lost yours",
		Long: `Saves every age key that the cluster's Flux decrypts with. The file is readable
only by you, and one that exists is never replaced. It needs no repository.`,
		Example: "  pilotlight secrets export-key ~/.config/sops/age/keys.txt",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.File, opts.Events = args[0], a.ui.Event
			if recipients, err = bootstrap.ExportKey(cmd.Context(), opts); err == nil && a.output == outputText {
				a.ui.Println(fmt.Sprintf("Saved the key of %s to %s. Keep a copy away from this machine.", strings.Join(recipients, ", "), opts.File))
			}
			return err
		},
	}
	addClusterFlags(cmd.Flags(), &opts.Cluster)
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			File       string   `json:"file"`
			Recipients []string `json:"recipients"`
			Error      string   `json:"error"`
		}{opts.File, append([]string{}, recipients...), errorText}
	})
	return cmd
}
