// The types that the page's JSDoc names. `make lint` derives the server's from its OpenAPI document.

type Paths = import("openapi").paths;
type Schema = import("openapi").components["schemas"];
type Method = "get" | "post";
type Json<T> = T extends { content: { "application/json": infer Content } } ? Content : never;
type Route<M extends Method> = {
  [P in keyof Paths]: Paths[P][M] extends object ? P : never;
}[keyof Paths];
type Sent<P extends Route<"post">> = Json<Paths[P]["post"]["requestBody"]>;
/** A field that has a default is always there in a reply. */
type Reply<P extends keyof Paths, M extends Method = "get"> = Required<
  Json<Paths[P][M] extends { responses: { 200: infer Success } } ? Success : never>
>;
type CallOptions = RequestInit & { seconds?: number; query?: Record<string, string> };

type Child = Node | string | null | undefined | false | Child[];
type Attributes = Record<string, unknown> & { style?: Partial<CSSStyleDeclaration> };
type Tags = HTMLElementTagNameMap;
type Selector = keyof Tags | `${keyof Tags}.${string}`;
type ElementOf<S> = Tags[(S extends `${infer Tag}.${string}` ? Tag : S) & keyof Tags];
type View = (root: HTMLElement, params: URLSearchParams, signal: AbortSignal) => void;

/** A class's name, null for "none of these", or a list of tags. */
type Label = string | string[] | null;
type Item = Pick<Schema["Hit"], "id" | "text" | "url" | "metadata">;
type Tile = Item & {
  label?: Label;
  answered?: boolean | null;
  answer?: { label: Label };
  deleted?: boolean;
  /** The server took the latest answer for a repeat, so there is nothing to undo. */
  repeated?: boolean;
};
type Leased = Tile &
  Schema["Offer"] & { hints: Hint[]; version: string; leasedAt: number; undone?: boolean };
type Purpose = Schema["Offer"]["purpose"];
type Guess = { label: Label; confidence: number };
type Hint = { label: Label; confidence?: number; note?: string; passive?: boolean };
type Choice = Hint & { key?: string; isNew?: boolean };
type Commands = Record<string, (shift: boolean) => void>;
type Posted<P> = P extends Route<"post"> ? { path: P; body: Sent<P> } : never;
type Action = Posted<"/labels" | "/skip" | "/undo">;
type Entry = Action & { key: string; reason?: string };

type Job = Required<Schema["Job"]>;
type Named = { path: string; file: File };

type Kind = NonNullable<Schema["Status"]["kind"]>;
/** An input as the server takes it. */
type Input = string | number[];
type Size = "small" | "large";
type InputForm = {
  action: string;
  placeholder: string;
  value?: string | null;
  onInput: (input: Input) => void;
};

interface Modality {
  content: (item: Item, size: Size) => HTMLElement;
  /** Fetches ahead what `content` will need. */
  preload?: (item: Item, size: Size) => void;
  /** With no item, it stops. */
  play?: (item?: Item) => void;
  thumbnail?: (item: Item) => HTMLElement;
  /** What was entered, where the form does not go on showing it. */
  example?: (input: Input) => HTMLElement;
  form: (form: InputForm) => HTMLElement;
  howToSearch: string;
  isWords?: boolean;
  /** An item is taken in at a glance, so tiles are smaller and a page holds more. */
  compact?: boolean;
  /** The content is the user's columns. */
  showsColumns?: boolean;
}

interface BoardOptions<T> {
  /** What goes under an item. */
  caption: (item: T) => Child;
  /** The picker's hints for the selection, or else for the item at the cursor. */
  hints: (items: T[]) => Hint[];
  signal: AbortSignal;
  commands?: Commands;
  tools?: Child;
  onPoint?: (item: T) => void;
  onRemove?: (items: T[]) => void;
}

interface Question {
  title: string;
  text: string;
  /** With no field, the question is a confirmation. */
  field?: Attributes & { label: string; options?: string[] };
  action: string;
  /** It may throw, to keep the dialog open with its message. */
  submit: (value: string) => unknown;
  danger?: boolean;
  required?: boolean;
}
