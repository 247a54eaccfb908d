/** From a job file to a job: the cluster, the upload, the submit and the notice. */

import { randomInt, randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import { Refused, Unreachable } from "../api/errors";
import type { Checked, Server, Submitted } from "../api/replies";
import type { Cluster } from "../clusters/cluster";
import { type OfCluster, startServer } from "../clusters/explorer";
import { answered, type Registry } from "../clusters/registry";
import { confirm, needTrust, notice, run, type Steps, withProgress } from "../commands";
import type { Checks } from "../editing/checks";
import { bodyOf, environmentFor, folderOf, formatOfDocument, nameOf } from "../editing/documents";
import { advises, WITH_IMAGE, WITHOUT_IMAGE, withCounterparts } from "../editing/flags";
import { formatOf } from "../editing/formats";
import type { Watch } from "../jobs/watch";
import { decoded, inert } from "../words";
import { askOnce, preferences } from "./preferences";
import { EMPTY, upload } from "./snapshot";

export type Given = vscode.Uri | OfCluster | undefined;

interface Manner {
  debug?: boolean;
  simulate?: boolean;
  noImage?: boolean;
  image?: string;
}

const DOUBLE_CLICK = 1000;

export class Submitter {
  private readonly underWay = new Set<string>();
  private lastImage = "";

  constructor(
    private readonly registry: Registry,
    private readonly checks: Checks,
    private readonly watch: Watch,
  ) {}

  async submit(given: Given, manner: Manner = {}): Promise<void> {
    needTrust("upload or submit from it");
    const document = await documentOf(given);
    const cluster =
      given && "cluster" in given ? given.cluster : await this.registry.pick(`Submit ${nameOf(document)}`);
    await this.registry.use(cluster);
    this.checks.invite(document);
    await this.send(cluster, document, manner);
  }

  async simulate(given: Given): Promise<void> {
    needTrust("run its jobs");
    const document = await documentOf(given);
    const ask = () => this.registry.local.call<Server>("GET", "/server");
    const { backend } = await ask().catch(() => startServer().then(ask));
    if (backend === "kubernetes") {
      const detail = "The job would run in a pod of that cluster, and be kept there if it fails.";
      await confirm("The server on this machine runs its jobs on Kubernetes. Simulate there?", detail, "Simulate");
    }
    await this.send(this.registry.local, document, { simulate: true, debug: true });
  }

  private async send(cluster: Cluster, document: vscode.TextDocument, manner: Manner): Promise<void> {
    const key = JSON.stringify([cluster.name, document.uri.toString(), document.version, manner]);
    if (this.underWay.has(key)) return notice("information", `${nameOf(document)} is already on its way.`);
    this.underWay.add(key);
    const least = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK));
    try {
      await this.sendOnce(cluster, document, manner);
    } catch (error) {
      this.underWay.delete(key);
      throw error;
    }
    void least.then(() => this.underWay.delete(key));
  }

  private async sendOnce(cluster: Cluster, document: vscode.TextDocument, manner: Manner): Promise<void> {
    const folder = folderOf(document.uri);
    const names = this.registry.namesOf(cluster);
    await askOnce(folder, names);
    await saveAllIn(folder);
    const wishes = preferences(folder, names);
    if (wishes.upload && folder && !vscode.workspace.getWorkspaceFolder(folder)) {
      // The setting was meant for a project, and this may be a whole home.
      const detail = `${nameOf(document)} is in no open folder, so its own folder would go to ${cluster.name}.`;
      await confirm(`Upload all of ${folder.fsPath}?`, detail, "Upload");
    }
    const suffix = wishes.suffix ? randomInt(36 ** 5, 36 ** 6).toString(36) : null;
    const text = bodyOf(document);
    const bodyWith = (snapshot: string | null) => ({
      ...text,
      environment: environmentFor(cluster),
      suffix,
      simulate: !!manner.simulate,
      options: { snapshot, debug: !!manner.debug, no_image: !!manner.noImage, image: manner.image },
    });
    const ready = await withProgress(`Submitting ${nameOf(document)} to ${cluster.name}`, async (report, signal) => {
      const body = bodyWith(wishes.upload ? EMPTY : null);
      const { errors } = await cluster.call<Checked>("POST", "/editor/check", { body, signal }); // before a long upload
      if (errors.length) return this.refused(cluster, document, manner, errors);
      const code =
        wishes.upload && folder
          ? await cluster.using((link) => upload(link, folder.fsPath, wishes, report, signal))
          : undefined;
      signal.throwIfAborted();
      return { body: bodyWith(code?.snapshot ?? null), warnings: code?.warnings ?? [] };
    });
    if (!ready) return;
    const submitted = await handIn(cluster, "/editor/submit", ready.body);
    announce(cluster, this.watch, { ...submitted, warnings: [...ready.warnings, ...submitted.warnings] });
    if (manner.simulate && submitted.jobs[0]) await run("corral.followLog", { cluster, job: submitted.jobs[0] });
  }

  private refused(
    cluster: Cluster,
    document: vscode.TextDocument,
    manner: Manner,
    errors: Checked["errors"],
  ): undefined {
    const { line, message } = answered(errors[0]);
    const steps: Steps = {};
    if (line) {
      const selection = new vscode.Range(line - 1, 0, line - 1, 0);
      steps["Go to Line"] = () => vscode.window.showTextDocument(document, { selection });
    }
    const { noImage, image, ...rest } = manner;
    if (advises(message, "--no-image"))
      steps[WITHOUT_IMAGE] = () => this.send(cluster, document, { ...rest, noImage: true });
    if (advises(message, "--image"))
      steps[WITH_IMAGE] = async () => this.send(cluster, document, { ...rest, image: await this.askImage() });
    const more = errors.length > 1 ? ` (and ${errors.length - 1} more)` : "";
    const text = steps[WITH_IMAGE] || steps[WITHOUT_IMAGE] ? message : withCounterparts(message);
    notice("error", `${cluster.name} refuses ${nameOf(document)}${line ? `:${line}` : ""}: ${text}${more}`, steps);
  }

  /** An LSF script has no place for one. */
  private async askImage(): Promise<string> {
    const validateInput = (text: string) => (text.trim() ? undefined : "Name an image, such as python:3.12-slim.");
    const box = { title: "Run in Image", prompt: "The container image", value: this.lastImage, validateInput };
    this.lastImage = answered(await vscode.window.showInputBox({ ...box, ignoreFocusOut: true })).trim();
    return this.lastImage;
  }
}

/** An answer may be lost after the job was made, so the second try has the same key. */
export function handIn(cluster: Cluster, route: string, body?: object): Promise<Submitted> {
  const call = { body, key: randomUUID() };
  return cluster.call<Submitted>("POST", route, call).catch((error) => {
    if (!(error instanceof Unreachable)) throw error;
    return cluster.call<Submitted>("POST", route, call).catch((again) => {
      if (!(again instanceof Unreachable)) throw again;
      throw new Unreachable(`${again.message} The job may have been made, so look under Jobs before you try again.`);
    });
  });
}

export function announce(cluster: Cluster, watch: Watch, { jobs, warnings, objects }: Submitted): void {
  watch.expect(cluster, jobs);
  if (warnings.length) notice("warning", warnings.map(withCounterparts).join(" "));
  const [job] = jobs;
  const what = jobs.length > 1 ? `${jobs.length} jobs are` : `Job ${job?.ref} (${job?.name}) is`;
  const text = objects?.length
    ? `Applied to ${cluster.name}: ${objects.join(", ")}.`
    : `${what} submitted to ${cluster.name}.`;
  const steps = {
    "Open job page": () => run("corral.openJobPage", { cluster, job }),
    "Follow log": () => run("corral.followLog", { cluster, job }),
  };
  notice("information", text, job ? steps : {});
}

/** The job runs what is on disk, which must be what the user sees. */
async function saveAllIn(folder: vscode.Uri | undefined): Promise<void> {
  for (const one of vscode.workspace.textDocuments) {
    const isInside =
      folder && one.uri.scheme === "file" && one.uri.fsPath.startsWith(path.join(folder.fsPath, path.sep));
    if (isInside && one.isDirty && !(await one.save()))
      throw new Refused(`${nameOf(one)} could not be saved, so nothing was submitted.`);
  }
}

export async function documentOf(given: Given): Promise<vscode.TextDocument> {
  if (given instanceof vscode.Uri) return vscode.workspace.openTextDocument(given);
  const active = vscode.window.activeTextEditor?.document;
  if (active && formatOfDocument(active)) return active;
  const candidates = await vscode.workspace.findFiles(
    "**/*.{yaml,yml,lsf,bsub,sh,pai.json,pai.jsonc}",
    "**/{.*,node_modules,site-packages}/**",
    500,
  );
  const items = [];
  for (const file of candidates) {
    const text = await vscode.workspace.fs.readFile(file).then(decoded, () => "");
    const format = formatOf(path.posix.basename(file.path), text);
    if (format) items.push({ file, label: inert(vscode.workspace.asRelativePath(file)), description: format });
  }
  if (!items.length) throw new Refused("This folder has no job file. Make one with Corral: Create Job Config…");
  // A job file with a typo may be known as none, and then another must not go in its place unasked.
  const isUnsure = items[1] || (active && /\.(ya?ml|sh)$/.test(nameOf(active)));
  const chosen = isUnsure ? await vscode.window.showQuickPick(items, { placeHolder: "Which job file?" }) : items[0];
  return vscode.workspace.openTextDocument(answered(chosen).file);
}
