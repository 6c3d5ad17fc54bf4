// Polyarm's client. 'make client' builds this file from clients/typescript.
var c=class extends Error{name="PolyarmError"},h=class extends c{constructor(t,r,s){super(`${s} (${t} ${r})`);
this.status=t;this.code=r;this.detail=s}status;code;detail;name="ApiError"},d=class extends c{name="Unreachabl\
eError"};var Z=20,X=1e3,b=429,Y=[0,b,502,503,504],ee=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;async function L(n,e,t){
let r=new AbortController,s=R(()=>r.abort(),t);try{let o=await fetch(n,{...e,signal:r.signal});return{status:o.
status,reply:te(await o.text())}}catch(o){let{message:a,cause:i}=o;return{status:0,reply:{},failure:r.signal.aborted?
void 0:i?.code??a}}finally{clearTimeout(s)}}async function w(n,e){return!m(await n({path:"/readyz"},e))}function O({
expectedField:n},{status:e,reply:t}){return e===200&&n in t}function m({status:n}){return Y.includes(n)}function E({
status:n,failure:e=""}){return n!==b&&!ee.test(e)}function v({status:n,reply:e}){let{code:t="unexpected_reply",
detail:r="the reply is not one of Polyarm's"}=e;return new h(n,t,r)}function g(n){return n.status?v(n).message:
n.failure}function f(n){return Math.min(Z*2**(n-1),X)*(1+Math.random())/2}function R(n,e){return setTimeout(n,
Math.min(e,2**31-1))}function p(n,{inBackground:e=!1}={}){return new Promise(t=>{let r=R(t,n);e&&r.unref?.()})}
function F(n){try{return new URL(n,n.startsWith("/")?location.href:void 0).href}catch{return""}}function te(n){
try{return Object(JSON.parse(n))}catch{return{}}}function P(n){if(!/^[A-Za-z0-9][\w.-]*$/.test(n))throw new h(
404,"experiment_not_found",`"${n}" is not an experiment's id`);return`/experiments/${n}`}var _=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/,U=3,ne=6e4,re=1e5,B=1e4,A=class{#e=[];#t=null;#r=0;#o;#s;constructor(e,t){
this.#o=e,this.#s=Math.max(t,1e3)}wouldFail(e){return this.#r=performance.now(),this.#n()&&this.#t!==null&&e<=
this.#t}noteAnswer(){this.#e=[]}noteFailure(e){this.#r=performance.now(),this.#e=[...this.#e,e].slice(-U),this.#n()&&
this.#t===null&&this.#i()}#n(){return this.#e.length===U}async#i(){this.#t=Math.min(...this.#e);for(let e=1;this.#n()&&
performance.now()-this.#r<ne;e++)await w(this.#o,this.#s)?this.noteAnswer():(this.#t=1/0,await p(f(e),{inBackground:!0}));
this.#t=null}},x=class{#e=new Map;#t=new Map;#r=new Map;note(e,t,{arm:r,payload:s,probability:o,repeated:a}){C(
this.#r,`${e} ${r}`,JSON.stringify(s),B),_.test(String(t.key))||C(this.#e,`${e} ${t.key}`,r,re);let i=this.#t.
get(e),l=!a&&t.eligible?.length!==1;l&&o===1?C(this.#t,e,r,B):i&&V(t,i)&&(r!==i||l)&&this.#t.delete(e)}recall(e,t){
for(let r of[this.#e.get(`${e} ${t.key}`),this.#t.get(e)]){let s=r&&V(t,r)&&this.#r.get(`${e} ${r}`);if(s)return{
...S(r),payload:JSON.parse(s)}}return null}};function C(n,e,t,r){n.delete(e),n.set(e,t),n.size>r&&n.delete(n.keys().
next().value)}function V({eligible:n},e){return!n||n.map(String).includes(e)}function S(n){return{decision_id:null,
arm:n,payload:null,probability:null,repeated:!1}}var j=/https?:|[Bb]ot\/\d|[Cc]rawler|[Ss]pider|Google(-|Other)|-Google/;function se(){try{return localStorage.
visitor??=D(),localStorage.visitor}catch{return}}function T(){return globalThis.document?.prerendering}function k(){
return new Promise(n=>document.addEventListener("prerenderingchange",n))}function D(){let n=crypto.getRandomValues(
new Uint32Array(3));return Array.from(n,e=>e.toString(16).padStart(8,"0")).join("")}var oe=2e3,q=150,$=class{dropped=0;#e=[];#t=0;#r=!1;#o=new Map;#s=new Set;#n;#i;#l;#a;constructor(e,t,r,s){if(!(r>=
1))throw new c("queueSize must be at least 1");this.#n=e,this.#i=t,this.#l=r,this.#a=s}add(e){this.#e.length>=
this.#l?this.#c("the queue is full"):JSON.stringify(e).length>oe?this.#c("a name or an id is too long"):this.#e.
push({...e,number:++this.#t}),this.#r||this.#h()}flush(e=this.#i){let t=this.#t;return new Promise(r=>{let s=i=>{
clearTimeout(a),this.#s.delete(o),r(i)},o=()=>(this.#e[0]?.number??1/0)>t&&s(!0),a=R(()=>s(!1),e);this.#s.add(
o),o()})}close=async()=>{for(let e=1/0;this.#e.length&&this.#e.length<e;)e=this.#e.length,await this.flush();for(let e of this.#e)
this.#c("the client was closed before the service answered");this.#e=[],this.#d()};#u=()=>{for(let e of this.#e)
e.idempotent&&this.#n(e,this.#i)};async#h(){let e=globalThis.process;this.#r=!0,T()&&await k(),e?.on?.("before\
Exit",this.close),globalThis.addEventListener?.("pagehide",this.#u);for(let t=0,r=0;this.#e.length;this.#d()){
if(t&&await p(f(t),{inBackground:!0}),t&&!await w(this.#n,this.#i)){t++;continue}let s=this.#e.slice(0,r?1:this.#a),
o=await ie(this.#n,s,this.#i);if(s[0]!==this.#e[0])continue;if(!o){r=s.length;continue}let a=s.filter((i,l)=>this.#p(
i,o[l]));this.#e.splice(0,s.length,...a),t=a.length<s.length?0:t+1,r&&!t&&r--}e?.off?.("beforeExit",this.close),
globalThis.removeEventListener?.("pagehide",this.#u),this.#r=!1,this.#d()}#p(e,t){if(m(t)){if(e.idempotent||!E(
t))return!0;this.#c(`${e.path}: ${g(t)??"no answer in time"}; it may have been applied`)}else!O(e,t)&&!M(e,t.reply)&&
this.#c(`${e.path}: ${g(t)}`);return!1}#c(e){this.dropped++,this.#o.set(e,(this.#o.get(e)??0)+1)}#d(){for(let[
e,t]of this.#o)console.warn(`Polyarm: dropped ${t} reward(s): ${e}`);this.#o.clear();for(let e of this.#s)e()}};
async function ie(n,e,t){if(e.length<2)return Promise.all(e.map(i=>n(i,t)));let r=e.map(({experiment:i,body:l})=>({
experiment:i,...l})),s=await n({path:"/batch/reward",body:{items:r}},t),{status:o,reply:a}=s;return o>=400&&o<
500&&o!==b?null:e.map((i,l)=>{let u=a.results?.[l];return u?{status:u.error?.status??200,reply:u.error??u}:s})}
function I(n,e,{decision_id:t,key:r,arm:s,event:o,metric:a,replace:i,missingOk:l}){return t===null&&r===void 0?
null:{experiment:n,path:`${P(n)}/reward`,body:{decision_id:t,key:r,arm:t?void 0:s,event:o,metric:a,replace:i,reward:e},
expectedField:"duplicate",idempotent:(t??o??null)!==null,keepalive:!0,missingOk:l}}function M({missingOk:n},{code:e}){
return!!n&&e==="decision_not_found"}var H=class{#e;#t;#r;#o;#s;#n;#i=new x;constructor(e,{apiKey:t,publicKey:r,selectTimeout:s=1e3,timeout:o=1e4,queueSize:a=1e5}={}){
let i=F(e);if(!/^https?:\/\/[^/@]+\/[^?#]*$/.test(i))throw new c("the service's URL must look like http://127.\
0.0.1:8000, with no password or query");if(t&&!/^\s*[ -~]+\s*$/.test(t))throw new c("the API key must be one l\
ine of ASCII text");this.#e=i.replace(/\/+$/,"");let l=r?`?public_key=${encodeURIComponent(r)}`:"",u=t?{authorization:`\
Bearer ${t.trim()}`,"content-type":"application/json"}:{};this.#t=({path:y,body:N,keepalive:W=!1},K)=>{let Q=N&&
{method:"POST",body:JSON.stringify(N),keepalive:W};return L(this.#e+y+l,{headers:u,...Q},K)},this.#r=s,this.#o=
o,this.#s=new A(this.#t,s),this.#n=new $(this.#t,o,a,r?1:q)}async select(e,{fallback:t,noArmOk:r,...s}={}){try{
let o=await this.#l(e,"select",s,"arm",t);return this.#i.note(e,s,o),z(s,o)}catch(o){let a=G({fallback:t,noArmOk:r},
o),l=o instanceof d&&this.#i.recall(e,s)||S(a);return J(e,l.arm,o),l}}async rank(e,t,{fallback:r,noArmOk:s,...o}={}){
try{let a={...o,count:t};return(await this.#l(e,"rank",a,"decisions",r)).decisions.map(l=>z(o,l))}catch(a){let i=G(
{fallback:r,noArmOk:s},a).slice(0,t);return J(e,i,a),i.map((l,u)=>({...S(l),position:u+1}))}}async reward(e,t,{
timeout:r,...s}){let o=I(e,t,s);return o?this.#a(o,r).catch(a=>{if(M(o,a))return null;throw a}):null}rewardLater(e,t,r){
let s=I(e,t,r);s&&this.#n.add(s)}droppedRewards(){return this.#n.dropped}flush({timeout:e}={}){return this.#n.
flush(e)}close(){return this.#n.close()}async alias(e,t,{timeout:r}={}){let s={path:"/alias",body:{key:e,as:t},
expectedField:"decisions",idempotent:!0};return(await this.#a(s,r)).decisions}async#l(e,t,r,s,o){let{timeout:a=this.#r,
...i}=r,l=`${P(e)}/${t}`;if(o!==void 0){if(globalThis.document&&j.test(navigator.userAgent))throw new d("a cra\
wler gets no decision");if(this.#s.wouldFail(a))throw await p(0),this.#u("it has stopped answering, so this ca\
ll was not sent")}i.key??=`request-${Date.now().toString(16).padStart(12,"0")}${D()}`;let u=!_.test(String(i.key));
return this.#a({path:l,body:i,expectedField:s,idempotent:u},a).catch(y=>{throw y instanceof d&&this.#s.noteFailure(
a),y})}async#a(e,t=this.#o){T()&&await k();let r=performance.now()+t,s=`no answer within ${t} ms`,o=!1;for(let a=1;;a++){
let i=await this.#t(e,r-performance.now());if(!m(i)){if(this.#s.noteAnswer(),O(e,i))return i.reply;throw v(i)}
s=g(i)??s,o||=E(i);let l=f(a);if(o&&!e.idempotent||!(performance.now()+l<r))break;await p(l)}throw this.#u(o?`${s}\
; the request may have been applied`:s)}#u(e){return new d(`cannot reach the service at ${this.#e}: ${e}`)}};function z(n,e){
return(n.key??null)===null?{...e,repeated:!1}:e}function G({fallback:n,noArmOk:e},t){let r=e&&t instanceof h&&
t.code==="no_eligible_arm";if(n===void 0||!(r||t instanceof d))throw t;return n}function J(n,e,t){console.warn(
`Polyarm: "${n}" falls back to "${e}": ${t.message}`)}export{h as ApiError,H as Client,c as PolyarmError,d as UnreachableError,se as visitorKey};
