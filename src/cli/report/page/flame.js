// A flame graph that grows downwards. A click zooms to a node, and one on a node above it zooms out again.
"use strict";

// Turns a flat list of label, amount and depth, in preorder, into nodes. Siblings with equal labels are one.
function buildTree(flat, strings) {
    const path = [];
    for (let at = 0; at < flat.length; at += 3) {
        const label = strings[flat[at]], depth = flat[at + 2], parent = path[depth - 1];
        const node = parent?.children.get(label) ?? { label, amount: 0, parent, children: new Map() };
        parent?.children.set(label, node);
        node.amount += flat[at + 1];
        path[depth] = node;
    }
    return path[0];
}

class FlameGraph {
    static ROW = 20;

    // `format` turns an amount into text. In a difference, red has grown and blue has shrunk.
    constructor(element, format, isDifference = false) {
        Object.assign(this, { element, format, isDifference, wanted: "" });
        element.className = "flame";
    }

    show(root) {
        FlameGraph.measure(root);
        this.root = root;
        this.zoom(root);
    }

    highlight(text) {
        this.wanted = text.toLowerCase();
        this.zoom(this.focus);
    }

    // In a difference, children can outweigh their parent.
    static measure(node) {
        let sum = 0;
        for (const child of node.children.values()) sum += FlameGraph.measure(child);
        return (node.width = Math.max(sum, Math.abs(node.amount)));
    }

    zoom(focus) {
        this.focus = focus;
        this.boxes = document.createDocumentFragment();
        const above = [];
        for (let node = focus.parent; node; node = node.parent) above.unshift(node);
        above.forEach((node, row) => this.addBox(node, row, 0, 1).classList.add("above"));
        const rows = this.addBranch(focus, above.length, 0, 1);
        this.element.replaceChildren(this.boxes);
        this.element.style.height = `${rows * FlameGraph.ROW}px`;
    }

    // Returns the number of rows in use. Slivers are drawn only once a zoom has widened them.
    addBranch(node, row, left, width) {
        this.addBox(node, row, left, width);
        let rows = row + 1;
        for (const child of [...node.children.values()].sort((a, b) => b.width - a.width)) {
            const share = (width * child.width) / node.width;
            if (!(share >= 0.002)) break;
            rows = Math.max(rows, this.addBranch(child, row + 1, left, share));
            left += share;
        }
        return rows;
    }

    addBox(node, row, left, width) {
        const box = this.boxes.appendChild(document.createElement("div"));
        const percent = ((100 * Math.abs(node.amount)) / (this.root.width || 1)).toFixed(1);
        box.title = `${node.label}\n${this.format(node.amount)}, ${percent}%`;
        if (width > 0.015) box.textContent = `${node.label}  \u00b7  ${this.format(node.amount)}`;
        box.style.cssText = `top:${row * FlameGraph.ROW}px;left:${100 * left}%;width:${100 * width}%`;
        box.style.background = this.colour(node);
        box.classList.toggle("match", this.wanted !== "" && node.label.toLowerCase().includes(this.wanted));
        box.onclick = () => this.zoom(node);
        return box;
    }

    colour(node) {
        if (this.isDifference) return node.amount > 0 ? "#f7b1a6" : node.amount < 0 ? "#a9cdf5" : "#e3e6eb";
        let hash = 0;
        for (const character of node.label.split(" (")[0]) hash = (hash * 31 + character.charCodeAt(0)) % 9973;
        return `hsl(${12 + (hash % 40)} 90% ${72 + (hash % 11)}%)`;
    }
}
