// Polyarm's client. 'make client' builds this file from clients/typescript.
var c=class extends Error{name="PolyarmError"},p=class extends c{constructor(t,r,s){super(`${s} (${t} ${r})`);
this.status=t;this.code=r;this.detail=s}status;code;detail;name="ApiError"},d=class extends c{name="Unreachabl\
eError"};var Z=20,X=1e3,b=429,Y=[0,b,502,503,504],ee=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;async function L(n,e,t){
let r=new AbortController,s=R(()=>r.abort(),t);try{let i=await fetch(n,{...e,signal:r.signal});return{status:i.
status,reply:te(await i.text())}}catch(i){let{message:a,cause:o}=i;return{status:0,reply:{},failure:r.signal.aborted?
void 0:o?.code??a}}finally{clearTimeout(s)}}async function w(n,e){return!m(await n({path:"/readyz"},e))}function O({
expectedField:n},{status:e,reply:t}){return e===200&&n in t}function m({status:n}){return Y.includes(n)}function E({
status:n,failure:e=""}){return n!==b&&!ee.test(e)}function v({status:n,reply:e}){let{code:t="unexpected_reply",
detail:r="the reply is not one of Polyarm's"}=e;return new p(n,t,r)}function g(n){return n.status?v(n).message:
n.failure}function f(n){return Math.min(Z*2**(n-1),X)*(1+Math.random())/2}function R(n,e){return setTimeout(n,
Math.min(e,2**31-1))}function h(n,{inBackground:e=!1}={}){return new Promise(t=>{let r=R(t,n);e&&r.unref?.()})}
function F(n){try{return new URL(n,n.startsWith("/")?location.href:void 0).href}catch{return""}}function te(n){
try{return Object(JSON.parse(n))}catch{return{}}}function P(n){if(!/^[A-Za-z0-9][\w.-]*$/.test(n))throw new p(
404,"experiment_not_found",`"${n}" is not an experiment's id`);return`/experiments/${n}`}var C=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/,U=3,ne=6e4,re=1e5,B=1e4,k=class{#e=[];#t=null;#r=0;#i;#s;constructor(e,t){
this.#i=e,this.#s=Math.max(t,1e3)}wouldFail(e){return this.#r=performance.now(),this.#n()&&this.#t!==null&&e<=
this.#t}noteAnswer(){this.#e=[]}noteFailure(e){this.#r=performance.now(),this.#e=[...this.#e,e].slice(-U),this.#n()&&
this.#t===null&&this.#o()}#n(){return this.#e.length===U}async#o(){this.#t=Math.min(...this.#e);for(let e=1;this.#n()&&
performance.now()-this.#r<ne;e++)await w(this.#i,this.#s)?this.noteAnswer():(this.#t=1/0,await h(f(e),{inBackground:!0}));
this.#t=null}},A=class{#e=new Map;#t=new Map;#r=new Map;note(e,t,{arm:r,payload:s,probability:i,repeated:a}){_(
this.#r,`${e} ${r}`,JSON.stringify(s),B),C.test(String(t.key))||_(this.#e,`${e} ${t.key}`,r,re);let o=this.#t.
get(e),l=!a&&t.eligible?.length!==1;l&&i===1?_(this.#t,e,r,B):o&&V(t,o)&&(r!==o||l)&&this.#t.delete(e)}recall(e,t){
for(let r of[this.#e.get(`${e} ${t.key}`),this.#t.get(e)]){let s=r&&V(t,r)&&this.#r.get(`${e} ${r}`);if(s)return{
...x(r),payload:JSON.parse(s)}}return null}};function _(n,e,t,r){n.delete(e),n.set(e,t),n.size>r&&n.delete(n.keys().
next().value)}function V({eligible:n},e){return!n||n.map(String).includes(e)}function x(n){return{decision_id:null,
arm:n,payload:null,probability:null,repeated:!1}}var j=/https?:|[Bb]ot\/\d|[Cc]rawler|[Ss]pider|Google(-|Other)|-Google/;function se(){try{return localStorage.
visitor??=D(),localStorage.visitor}catch{return}}function S(){return globalThis.document?.prerendering}function T(){
return new Promise(n=>document.addEventListener("prerenderingchange",n))}function D(){let n=crypto.getRandomValues(
new Uint32Array(3));return Array.from(n,e=>e.toString(16).padStart(8,"0")).join("")}var ie=2e3,q=150,$=class{dropped=0;#e=[];#t=0;#r=!1;#i=new Map;#s=new Set;#n;#o;#l;#a;constructor(e,t,r,s){if(!(r>=
1))throw new c("queueSize must be at least 1");this.#n=e,this.#o=t,this.#l=r,this.#a=s}add(e){this.#e.length>=
this.#l?this.#c("the queue is full"):JSON.stringify(e).length>ie?this.#c("a name or an id is too long"):this.#e.
push({...e,number:++this.#t}),this.#r||this.#p()}flush(e=this.#o){let t=this.#t;return new Promise(r=>{let s=o=>{
clearTimeout(a),this.#s.delete(i),r(o)},i=()=>(this.#e[0]?.number??1/0)>t&&s(!0),a=R(()=>s(!1),e);this.#s.add(
i),i()})}close=async()=>{for(let e=1/0;this.#e.length&&this.#e.length<e;)e=this.#e.length,await this.flush();for(let e of this.#e)
this.#c("the client was closed before the service answered");this.#e=[],this.#d()};#u=()=>{for(let e of this.#e)
e.idempotent&&this.#n(e,this.#o)};async#p(){let e=globalThis.process;this.#r=!0,S()&&await T(),e?.on?.("before\
Exit",this.close),globalThis.addEventListener?.("pagehide",this.#u);for(let t=0,r=0;this.#e.length;this.#d()){
if(t&&await h(f(t),{inBackground:!0}),t&&!await w(this.#n,this.#o)){t++;continue}let s=this.#e.slice(0,r?1:this.#a),
i=await oe(this.#n,s,this.#o);if(s[0]!==this.#e[0])continue;if(!i){r=s.length;continue}let a=s.filter((o,l)=>this.#h(
o,i[l]));this.#e.splice(0,s.length,...a),t=a.length<s.length?0:t+1,r&&!t&&r--}e?.off?.("beforeExit",this.close),
globalThis.removeEventListener?.("pagehide",this.#u),this.#r=!1,this.#d()}#h(e,t){if(m(t)){if(e.idempotent||!E(
t))return!0;this.#c(`${e.path}: ${g(t)??"no answer in time"}; it may have been applied`)}else!O(e,t)&&!M(e,t.reply)&&
this.#c(`${e.path}: ${g(t)}`);return!1}#c(e){this.dropped++,this.#i.set(e,(this.#i.get(e)??0)+1)}#d(){for(let[
e,t]of this.#i)console.warn(`Polyarm: dropped ${t} reward(s): ${e}`);this.#i.clear();for(let e of this.#s)e()}};
async function oe(n,e,t){if(e.length<2)return Promise.all(e.map(o=>n(o,t)));let r=e.map(({experiment:o,body:l})=>({
experiment:o,...l})),s=await n({path:"/batch/reward",body:{items:r}},t),{status:i,reply:a}=s;return i>=400&&i<
500&&i!==b?null:e.map((o,l)=>{let u=a.results?.[l];return u?{status:u.error?.status??200,reply:u.error??u}:s})}
function I(n,e,t){let{arm:r,payload:s,probability:i,repeated:a,position:o,missingOk:l,...u}=t;return u.decision_id===
null&&u.key===void 0?null:{experiment:n,path:`${P(n)}/reward`,body:{...u,arm:u.decision_id?void 0:r,reward:e},
expectedField:"duplicate",idempotent:(u.decision_id??u.event??null)!==null,keepalive:!0,missingOk:l}}function M({
missingOk:n},{code:e}){return!!n&&e==="decision_not_found"}var H=class{#e;#t;#r;#i;#s;#n;#o=new A;constructor(e,{apiKey:t,publicKey:r,selectTimeout:s=1e3,timeout:i=1e4,queueSize:a=1e5}={}){
let o=F(e);if(!/^https?:\/\/[^/@]+\/[^?#]*$/.test(o))throw new c("the service's URL must look like http://127.\
0.0.1:8000, with no password or query");if(t&&!/^\s*[ -~]+\s*$/.test(t))throw new c("the API key must be one l\
ine of ASCII text");this.#e=o.replace(/\/+$/,"");let l=r?`?public_key=${encodeURIComponent(r)}`:"",u=t?{authorization:`\
Bearer ${t.trim()}`,"content-type":"application/json"}:{};this.#t=({path:y,body:N,keepalive:W=!1},K)=>{let Q=N&&
{method:"POST",body:JSON.stringify(N),keepalive:W};return L(this.#e+y+l,{headers:u,...Q},K)},this.#r=s,this.#i=
i,this.#s=new k(this.#t,s),this.#n=new $(this.#t,i,a,r?1:q)}async select(e,{fallback:t,noArmOk:r,...s}={}){try{
let i=await this.#l(e,"select",s,"arm",t);return this.#o.note(e,s,i),z(s,i)}catch(i){let a=G({fallback:t,noArmOk:r},
i),l=i instanceof d&&this.#o.recall(e,s)||x(a);return J(e,l.arm,i),l}}async rank(e,t,{fallback:r,noArmOk:s,...i}={}){
try{let a={...i,count:t};return(await this.#l(e,"rank",a,"decisions",r)).decisions.map(l=>z(i,l))}catch(a){let o=G(
{fallback:r,noArmOk:s},a).slice(0,t);return J(e,o,a),o.map((l,u)=>({...x(l),position:u+1}))}}async reward(e,t,{
timeout:r,...s}){let i=I(e,t,s);return i?this.#a(i,r).catch(a=>{if(M(i,a))return null;throw a}):null}rewardLater(e,t,r){
let s=I(e,t,r);s&&this.#n.add(s)}droppedRewards(){return this.#n.dropped}flush({timeout:e}={}){return this.#n.
flush(e)}close(){return this.#n.close()}async alias(e,t,{timeout:r}={}){let s={path:"/alias",body:{key:e,as:t},
expectedField:"decisions",idempotent:!0};return(await this.#a(s,r)).decisions}async#l(e,t,r,s,i){let{timeout:a=this.#r,
...o}=r,l=`${P(e)}/${t}`;if(i!==void 0){if(globalThis.document&&j.test(navigator.userAgent))throw new d("a cra\
wler gets no decision");if(this.#s.wouldFail(a))throw await h(0),this.#u("it has stopped answering, so this ca\
ll was not sent")}o.key??=`request-${Date.now().toString(16).padStart(12,"0")}${D()}`;let u=!C.test(String(o.key));
return this.#a({path:l,body:o,expectedField:s,idempotent:u},a).catch(y=>{throw y instanceof d&&this.#s.noteFailure(
a),y})}async#a(e,t=this.#i){S()&&await T();let r=performance.now()+t,s=`no answer within ${t} ms`,i=!1;for(let a=1;;a++){
let o=await this.#t(e,r-performance.now());if(!m(o)){if(this.#s.noteAnswer(),O(e,o))return o.reply;throw v(o)}
s=g(o)??s,i||=E(o);let l=f(a);if(i&&!e.idempotent||!(performance.now()+l<r))break;await h(l)}throw this.#u(i?`${s}\
; the request may have been applied`:s)}#u(e){return new d(`cannot reach the service at ${this.#e}: ${e}`)}};function z(n,e){
return(n.key??null)===null?{...e,repeated:!1}:e}function G({fallback:n,noArmOk:e},t){let r=e&&t instanceof p&&
t.code==="no_eligible_arm";if(n===void 0||!(r||t instanceof d))throw t;return n}function J(n,e,t){console.warn(
`Polyarm: "${n}" falls back to "${e}": ${t.message}`)}export{p as ApiError,H as Client,c as PolyarmError,d as UnreachableError,se as visitorKey};
