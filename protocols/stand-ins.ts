/**
 * What a batch script that travels may ask of `module`, `conda` and `source`, as submit read it from the script.
 * A host runs no module system and no conda for it. It gives the script stand-ins that know only these answers.
 */
import { z } from 'zod'
import { LIMITS } from './limits.ts'
import { Argument, PlainText, VariableName } from './notation.ts'
import { Modules } from './software.ts'

const Text = PlainText.max(LIMITS.argumentLength)
const Path = PlainText.min(1).max(LIMITS.pathLength)
const SetNumber = z.int().nonnegative().lt(LIMITS.moduleSets)
const few = <T extends z.ZodType>(item: T): z.ZodArray<T> => z.array(item).max(LIMITS.standInAnswers)

const Environment = z.object({
  path: Path,
  kind: z.enum(['conda', 'venv']),
  /** What the script calls it. */
  names: few(Text),
  /** It is among the job's software, and active when the script starts. */
  isActive: z.boolean().optional(),
  variables: z.record(VariableName, Argument).optional(),
  searchPaths: z.record(VariableName, z.array(Path).max(LIMITS.softwareFolders)).optional(),
})
export type ScriptEnvironment = z.infer<typeof Environment>

export const StandIns = z.object({
  /** Each list of modules that may be loaded at some point. The script starts with the first. */
  moduleSets: z.array(Modules).max(LIMITS.moduleSets).optional(),
  /** Which command, such as `module load gcc`, leads from one of those to another. */
  moduleSteps: few(z.object({ from: SetNumber, command: Text, to: SetNumber })).optional(),
  environments: z.array(Environment).max(LIMITS.softwareFolders).optional(),
  /** Programs that it calls, and that its home's system has. If a host lacks one, the script is ended there and then. */
  programs: few(Path).optional(),
  /** What `conda info --base` prints. */
  condaBase: Path.optional(),
  /** The absolute paths by which the script calls conda or mamba. */
  condaPrograms: few(Path).optional(),
  /**
   * Files such as ~/.bashrc and conda.sh, which stay at home, and the commands that stand for each.
   * `words` is a file's absolute path and its arguments, in which `*` is any text.
   */
  sourced: few(z.object({ words: Text, commands: few(few(Text)) })).optional(),
})
export type StandIns = z.infer<typeof StandIns>
