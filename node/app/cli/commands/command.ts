/** The kinds of command, with the flags and help that each kind shares. */
import type { Command } from 'commander'
import { InputError } from '../../../base/errors.ts'
import { nonEmpty } from '../flag-values.ts'

/** Lets the flags that find a node stand before the command's name, as in `peerbatch --dir lab jobs`. */
export function handDownFlags(parent: Command, command: Command): void {
  for (const [name, value] of Object.entries(parent.opts())) {
    if (command.getOptionValueSource(name) !== 'cli') command.setOptionValue(name, value)
  }
}

/** A command's name as it is typed, as in `cloud network up`. */
function fullName(command: Command): string {
  return command.parent?.parent ? `${fullName(command.parent)} ${command.name()}` : command.name()
}

export function examples(lines: string[]): string {
  return `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.map((line) => `  peerbatch ${line}`).join('\n')}`
}

export function withNodeFlags(command: Command): Command {
  return command
    .optionsGroup('Finding the node:')
    .option('--dir <dir>', "the site's folder (or PEERBATCH_DIR)", nonEmpty)
    .option('--url <url>', "the node's address (or PEERBATCH_URL)", nonEmpty)
    .option('--token <token>', 'its token (or PEERBATCH_TOKEN)', nonEmpty)
    .option('--ca <file>', 'its certificate, unless a public authority signed it (or PEERBATCH_CA)', nonEmpty)
    .optionsGroup('Options:')
}

/** Each of `uses` is an example's arguments. With none, the example only names a site's folder. */
export function declare(program: Command, name: string, description: string, ...uses: string[]): Command {
  const command = program.command(name).description(description)
  const shown = uses.length > 0 ? uses : ['--dir lab']
  return command.addHelpText('after', examples(shown.map((use) => `${fullName(command)} ${use}`)))
}

/** A command that talks to a running node. */
export function clientCommand(program: Command, name: string, description: string, ...uses: string[]): Command {
  return withNodeFlags(withJsonFlag(declare(program, name, description, ...uses)))
}

/** A command about one job. */
export function jobCommand(program: Command, name: string, description: string, ...uses: string[]): Command {
  return clientCommand(program, name, description, ...uses).argument('<job>', 'a job id, as submit prints it')
}

/** A command whose subcommands talk to a running node. */
export function clientGroup(program: Command, name: string, description: string, ...uses: string[]): Command {
  return withNodeFlags(declare(program, name, description, ...uses)).hook('preAction', handDownFlags)
}

/** A command that works on a site's folder. */
export function folderCommand(program: Command, name: string, description: string, ...uses: string[]): Command {
  return withJsonFlag(withFolderFlag(declare(program, name, description, ...uses)))
}

function withJsonFlag(command: Command): Command {
  return command.option('--json', 'print one JSON value')
}

/** Commander's own check for a required flag would miss `--dir D init`. */
export function withFolderFlag(command: Command): Command {
  return command.option('--dir <dir>', "the site's folder (or PEERBATCH_DIR)", nonEmpty).hook('preAction', () => {
    const dir = command.getOptionValue('dir') ?? process.env.PEERBATCH_DIR
    if (!dir) throw new InputError(`${fullName(command)} needs the site's folder: give --dir, or set PEERBATCH_DIR`)
    command.setOptionValue('dir', dir)
  })
}
