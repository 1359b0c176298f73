// Starts `genelang lsp` for .gene files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("genelang").get("command"), args: ["lsp"] };
  client = new LanguageClient("genelang", "genelang", server, { documentSelector: [{ language: "gene" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
