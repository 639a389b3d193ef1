"use strict";(self.rspackChunkledgerbook_lab=self.rspackChunkledgerbook_lab||[]).push([[266],{646(e,o,r){var t=r(601),n=r.n(t),a=r(314),l=(r.n(a))()(n());l.push([e.id,`.ledgerbook-value {
  color: var(--jp-content-link-color);
  cursor: help;
}

.ledgerbook-stale {
  text-decoration: underline dashed var(--jp-warn-color1);
}

.ledgerbook-value.ledgerbook-stale {
  color: var(--jp-content-font-color2);
}

.ledgerbook-value.ledgerbook-unreported {
  border-radius: 0.2em;
  background: color-mix(in srgb, var(--jp-brand-color1) 14%, transparent);
}

/* A word says what the colour says. A claim has none if a value in it has. */
.ledgerbook-stale:not(:has(.ledgerbook-stale))::after,
.ledgerbook-unreported:not(:has(.ledgerbook-unreported))::after {
  display: inline-block;
  padding-inline: 0.25em;
  font-size: 0.68em;
  vertical-align: 0.4em;
  line-height: 1;
}

.ledgerbook-stale:not(:has(.ledgerbook-stale))::after {
  content: "stale";
  color: var(--jp-warn-color0);
}

.ledgerbook-unreported:not(:has(.ledgerbook-unreported))::after {
  content: "not in report";
  color: var(--jp-content-link-color);
}

.ledgerbook-fault,
.ledgerbook-false {
  color: var(--jp-error-color1);
  text-decoration: underline wavy;
  cursor: help;
}

.ledgerbook-dropped {
  opacity: 0.5;
  text-decoration: line-through;
  cursor: help;
}

.cm-tooltip.ledgerbook-keys {
  z-index: 10001;
  color: var(--jp-ui-font-color1);
  background: var(--jp-layout-color1);
  font-size: var(--jp-code-font-size);
}

.ledgerbook-bar {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 3px 10px;
  padding: 4px 10px;
  border-bottom: 1px solid var(--jp-border-color2);
  color: var(--jp-ui-font-color1);
  background: var(--jp-layout-color1);
  font-size: var(--jp-ui-font-size1);
}

.ledgerbook-bar[hidden],
.ledgerbook-bar [hidden] {
  display: none;
}

.ledgerbook-state {
  padding: 1px 8px;
  border-radius: 9px;
  color: #000;
  background: #ffe0a3;
  font-weight: 600;
}

.ledgerbook-bar[data-state="fresh"] .ledgerbook-state {
  background: #c9ebd5;
}

.ledgerbook-bar[data-state="broken"] .ledgerbook-state {
  background: #fbc9c0;
}

.ledgerbook-button,
.ledgerbook-arms {
  padding: 1px 8px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 3px;
  color: inherit;
  background: var(--jp-layout-color1);
  font: inherit;
  cursor: pointer;
}

.ledgerbook-button:hover {
  background: var(--jp-layout-color2);
}

.ledgerbook-button:disabled {
  opacity: 0.6;
  cursor: progress;
}

/* It stays on the first line, so that the cells do not move with each edit. */
.ledgerbook-reasons {
  flex: 1 1 16em;
}

.ledgerbook-overrides,
.ledgerbook-trouble {
  flex-basis: 100%;
}

.ledgerbook-reasons,
.ledgerbook-overrides,
.ledgerbook-trouble {
  max-height: 8em;
  overflow: auto;
  white-space: pre-wrap;
  user-select: text;
}

.ledgerbook-trouble,
.ledgerbook-bar[data-state="broken"] .ledgerbook-reasons {
  color: var(--jp-error-color1);
}
`,""]),r.d(o,{},{A:l})},314(e){e.exports=function(e){var o=[];return o.toString=function(){return this.map(function(o){var r="",t=void 0!==o[5];return o[4]&&(r+="@supports (".concat(o[4],") {")),o[2]&&(r+="@media ".concat(o[2]," {")),t&&(r+="@layer".concat(o[5].length>0?" ".concat(o[5]):""," {")),r+=e(o),t&&(r+="}"),o[2]&&(r+="}"),o[4]&&(r+="}"),r}).join("")},o.i=function(e,r,t,n,a){"string"==typeof e&&(e=[[null,e,void 0]]);var l={};if(t)for(var s=0;s<this.length;s++){var c=this[s][0];null!=c&&(l[c]=!0)}for(var i=0;i<e.length;i++){var d=[].concat(e[i]);t&&l[d[0]]||(void 0!==a&&(void 0===d[5]||(d[1]="@layer".concat(d[5].length>0?" ".concat(d[5]):""," {").concat(d[1],"}")),d[5]=a),r&&(d[2]&&(d[1]="@media ".concat(d[2]," {").concat(d[1],"}")),d[2]=r),n&&(d[4]?(d[1]="@supports (".concat(d[4],") {").concat(d[1],"}"),d[4]=n):d[4]="".concat(n)),o.push(d))}},o}},601(e){e.exports=function(e){return e[1]}},665(e,o,r){r.r(o);var t=r(72),n=r.n(t),a=r(825),l=r.n(a),s=r(659),c=r.n(s),i=r(56),d=r.n(i),u=r(540),p=r.n(u),b=r(113),f=r.n(b),g=r(646),v={};v.styleTagTransform=f(),v.setAttributes=d(),v.insert=c().bind(null,"head"),v.domAPI=l(),v.insertStyleElement=p(),n()(g.A,v);let h=g.A&&g.A.locals?g.A.locals:void 0;r.d(o,{},{default:h})},72(e){var o=[];function r(e){for(var r=-1,t=0;t<o.length;t++)if(o[t].identifier===e){r=t;break}return r}function t(e,t){for(var n={},a=[],l=0;l<e.length;l++){var s=e[l],c=t.base?s[0]+t.base:s[0],i=n[c]||0,d="".concat(c," ").concat(i);n[c]=i+1;var u=r(d),p={css:s[1],media:s[2],sourceMap:s[3],supports:s[4],layer:s[5]};if(-1!==u)o[u].references++,o[u].updater(p);else{var b=function(e,o){var r=o.domAPI(o);return r.update(e),function(o){o?(o.css!==e.css||o.media!==e.media||o.sourceMap!==e.sourceMap||o.supports!==e.supports||o.layer!==e.layer)&&r.update(e=o):r.remove()}}(p,t);t.byIndex=l,o.splice(l,0,{identifier:d,updater:b,references:1})}a.push(d)}return a}e.exports=function(e,n){var a=t(e=e||[],n=n||{});return function(e){e=e||[];for(var l=0;l<a.length;l++){var s=r(a[l]);o[s].references--}for(var c=t(e,n),i=0;i<a.length;i++){var d=r(a[i]);0===o[d].references&&(o[d].updater(),o.splice(d,1))}a=c}}},659(e){var o={};e.exports=function(e,r){var t=function(e){if(void 0===o[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}o[e]=r}return o[e]}(e);if(!t)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");t.appendChild(r)}},540(e){e.exports=function(e){var o=document.createElement("style");return e.setAttributes(o,e.attributes),e.insert(o,e.options),o}},56(e,o,r){e.exports=function(e){var o=r.nc;o&&e.setAttribute("nonce",o)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var o=e.insertStyleElement(e);return{update:function(r){var t,n,a;t="",r.supports&&(t+="@supports (".concat(r.supports,") {")),r.media&&(t+="@media ".concat(r.media," {")),(n=void 0!==r.layer)&&(t+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),t+=r.css,n&&(t+="}"),r.media&&(t+="}"),r.supports&&(t+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(t+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),e.styleTagTransform(t,o,e.options)},remove:function(){var e;null===(e=o).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,o){if(o.styleSheet)o.styleSheet.cssText=e;else{for(;o.firstChild;)o.removeChild(o.firstChild);o.appendChild(document.createTextNode(e))}}}}]);