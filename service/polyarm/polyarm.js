// Polyarm's client. 'make client' builds this file from clients/typescript.
class d extends Error{name="PolyarmError"}class m extends d{constructor(n,i,r){super(`${r} (${n} ${i})`);this.
status=n;this.code=i;this.detail=r}status;code;detail;name="ApiError"}class c extends d{name="UnreachableError"}
const j=20,z=1e3,p=429,G=[0,p,502,503,504],J=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/,R=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/,
H=/https?:|[Bb]ot\/\d|[Cc]rawler|[Ss]pider|Google(-|Other)|-Google/,E=3,K=6e4,W=1e5,S=1e4,Q=2e3,Z=150;function se(){
try{return localStorage.visitor??=I(),localStorage.visitor}catch{return}}class oe{#e;#n;#i;#s;#r;#t;#o=new Y;constructor(e,{
apiKey:n,publicKey:i,selectTimeout:r=1e3,timeout:s=1e4,queueSize:a=1e5}={}){const o=ie(e);if(!/^https?:\/\/[^/@]+\/[^?#]*$/.
test(o))throw new d("the service's URL must look like http://127.0.0.1:8000, with no password or query");if(n&&
!/^\s*[ -~]+\s*$/.test(n))throw new d("the API key must be one line of ASCII text");this.#e=o.replace(/\/+$/,"");
const l=i?`?public_key=${encodeURIComponent(i)}`:"",u=n?{authorization:`Bearer ${n.trim()}`,"content-type":"ap\
plication/json"}:{};this.#n=({path:h,body:P,keepalive:V=!1},q)=>{const B=P&&{method:"POST",body:JSON.stringify(
P),keepalive:V};return te(this.#e+h+l,{headers:u,...B},q)},this.#i=r,this.#s=s,this.#r=new X(this.#n,r),this.#t=
new ee(this.#n,s,a,i?1:Z)}async select(e,{fallback:n,noArmOk:i,...r}={}){try{const s=await this.#l(e,"select",
r,"arm",n);return this.#o.note(e,r,s),F(r,s)}catch(s){const a=U({fallback:n,noArmOk:i},s),l=s instanceof c&&this.#o.
recall(e,r)||k(a);return L(e,l.arm,s),l}}async rank(e,n,{fallback:i,noArmOk:r,...s}={}){try{const a={...s,count:n};
return(await this.#l(e,"rank",a,"decisions",i)).decisions.map(l=>F(s,l))}catch(a){const o=U({fallback:i,noArmOk:r},
a).slice(0,n);return L(e,o,a),o.map((l,u)=>({...k(l),position:u+1}))}}async reward(e,n,{timeout:i,...r}){const s=A(
e,n,r);return s?this.#a(s,i).catch(a=>{if($(s,a))return null;throw a}):null}rewardLater(e,n,i){const r=A(e,n,i);
r&&this.#t.add(r)}droppedRewards(){return this.#t.dropped}flush({timeout:e}={}){return this.#t.flush(e)}close(){
return this.#t.close()}async alias(e,n,{timeout:i}={}){const r={path:"/alias",body:{key:e,as:n},expectedField:"\
decisions",idempotent:!0};return(await this.#a(r,i)).decisions}async#l(e,n,i,r,s){const{timeout:a=this.#i,...o}=i,
l=`${M(e)}/${n}`;if(s!==void 0){if(globalThis.document&&H.test(navigator.userAgent))throw new c("a crawler get\
s no decision");if(this.#r.wouldFail(a))throw await f(0),this.#u("it has stopped answering, so this call was n\
ot sent")}o.key??=`request-${Date.now().toString(16).padStart(12,"0")}${I()}`;const u=!R.test(String(o.key));return this.#a(
{path:l,body:o,expectedField:r,idempotent:u},a).catch(h=>{throw h instanceof c&&this.#r.noteFailure(a),h})}async#a(e,n=this.#s){
x()&&await N();const i=performance.now()+n;let r=`no answer within ${n} ms`,s=!1;for(let a=1;;a++){const o=await this.#n(
e,i-performance.now());if(!g(o)){if(this.#r.noteAnswer(),_(e,o))return o.reply;throw C(o)}r=b(o)??r,s||=v(o);const l=y(
a);if(s&&!e.idempotent||!(performance.now()+l<i))break;await f(l)}throw this.#u(s?`${r}; the request may have \
been applied`:r)}#u(e){return new c(`cannot reach the service at ${this.#e}: ${e}`)}}class X{#e=[];#n=null;#i=0;#s;#r;constructor(e,n){
this.#s=e,this.#r=Math.max(n,1e3)}wouldFail(e){return this.#i=performance.now(),this.#t()&&this.#n!==null&&e<=
this.#n}noteAnswer(){this.#e=[]}noteFailure(e){this.#i=performance.now(),this.#e=[...this.#e,e].slice(-E),this.#t()&&
this.#n===null&&this.#o()}#t(){return this.#e.length===E}async#o(){this.#n=Math.min(...this.#e);for(let e=1;this.#t()&&
performance.now()-this.#i<K;e++)await T(this.#s,this.#r)?this.noteAnswer():(this.#n=1/0,await f(y(e),{inBackground:!0}));
this.#n=null}}class Y{#e=new Map;#n=new Map;#i=new Map;note(e,n,{arm:i,payload:r,probability:s,repeated:a}){O(
this.#i,`${e} ${i}`,JSON.stringify(r),S),R.test(String(n.key))||O(this.#e,`${e} ${n.key}`,i,W);const o=this.#n.
get(e),l=!a&&n.eligible?.length!==1;l&&s===1?O(this.#n,e,i,S):o&&D(n,o)&&(i!==o||l)&&this.#n.delete(e)}recall(e,n){
for(const i of[this.#e.get(`${e} ${n.key}`),this.#n.get(e)]){const r=i&&D(n,i)&&this.#i.get(`${e} ${i}`);if(r)
return{...k(i),payload:JSON.parse(r)}}return null}}class ee{dropped=0;#e=[];#n=0;#i=!1;#s=new Map;#r=new Set;#t;#o;#l;#a;constructor(e,n,i,r){
if(!(i>=1))throw new d("queueSize must be at least 1");this.#t=e,this.#o=n,this.#l=i,this.#a=r}add(e){this.#e.
length>=this.#l?this.#d("the queue is full"):JSON.stringify(e).length>Q?this.#d("a name or an id is too long"):
this.#e.push({...e,number:++this.#n}),this.#i||this.#h()}flush(e=this.#o){const n=this.#n;return new Promise(i=>{
const r=o=>{clearTimeout(a),this.#r.delete(s),i(o)},s=()=>(this.#e[0]?.number??1/0)>n&&r(!0),a=w(()=>r(!1),e);
this.#r.add(s),s()})}close=async()=>{for(let e=1/0;this.#e.length&&this.#e.length<e;)e=this.#e.length,await this.
flush();for(const e of this.#e)this.#d("the client was closed before the service answered");this.#e=[],this.#c()};#u=()=>{
for(const e of this.#e)e.idempotent&&this.#t(e,this.#o)};async#h(){const e=globalThis.process;this.#i=!0,x()&&
await N(),e?.on?.("beforeExit",this.close),globalThis.addEventListener?.("pagehide",this.#u);for(let n=0,i=0;this.#e.
length;this.#c()){if(n&&await f(y(n),{inBackground:!0}),n&&!await T(this.#t,this.#o)){n++;continue}const r=this.#e.
slice(0,i?1:this.#a),s=await ne(this.#t,r,this.#o);if(r[0]!==this.#e[0])continue;if(!s){i=r.length;continue}const a=r.
filter((o,l)=>this.#f(o,s[l]));this.#e.splice(0,r.length,...a),n=a.length<r.length?0:n+1,i&&!n&&i--}e?.off?.("\
beforeExit",this.close),globalThis.removeEventListener?.("pagehide",this.#u),this.#i=!1,this.#c()}#f(e,n){if(g(
n)){if(e.idempotent||!v(n))return!0;this.#d(`${e.path}: ${b(n)??"no answer in time"}; it may have been applied`)}else
!_(e,n)&&!$(e,n.reply)&&this.#d(`${e.path}: ${b(n)}`);return!1}#d(e){this.dropped++,this.#s.set(e,(this.#s.get(
e)??0)+1)}#c(){for(const[e,n]of this.#s)console.warn(`Polyarm: dropped ${n} reward(s): ${e}`);this.#s.clear();
for(const e of this.#r)e()}}async function ne(t,e,n){if(e.length<2)return Promise.all(e.map(o=>t(o,n)));const i=e.
map(({experiment:o,body:l})=>({experiment:o,...l})),r=await t({path:"/batch/reward",body:{items:i}},n),{status:s,
reply:a}=r;return s>=400&&s<500&&s!==p?null:e.map((o,l)=>{const u=a.results?.[l];return u?{status:u.error?.status??
200,reply:u.error??u}:r})}function A(t,e,n){const{arm:i,payload:r,probability:s,repeated:a,position:o,missingOk:l,
...u}=n;return u.decision_id===null&&u.key===void 0?null:{experiment:t,path:`${M(t)}/reward`,body:{...u,arm:u.
decision_id?void 0:i,reward:e},expectedField:"duplicate",idempotent:(u.decision_id??u.event??null)!==null,keepalive:!0,
missingOk:l}}function $({missingOk:t},{code:e}){return!!t&&e==="decision_not_found"}async function te(t,e,n){const i=new AbortController,
r=w(()=>i.abort(),n);try{const s=await fetch(t,{...e,signal:i.signal});return{status:s.status,reply:re(await s.
text())}}catch(s){const{message:a,cause:o}=s;return{status:0,reply:{},failure:i.signal.aborted?void 0:o?.code??
a}}finally{clearTimeout(r)}}async function T(t,e){return!g(await t({path:"/readyz"},e))}function _({expectedField:t},{
status:e,reply:n}){return e===200&&t in n}function g({status:t}){return G.includes(t)}function v({status:t,failure:e=""}){
return t!==p&&!J.test(e)}function C({status:t,reply:e}){const{code:n="unexpected_reply",detail:i="the reply is\
 not one of Polyarm's"}=e;return new m(t,n,i)}function b(t){return t.status?C(t).message:t.failure}function y(t){
return Math.min(j*2**(t-1),z)*(1+Math.random())/2}function w(t,e){return setTimeout(t,Math.min(e,2**31-1))}function f(t,{
inBackground:e=!1}={}){return new Promise(n=>{const i=w(n,t);e&&i.unref?.()})}function x(){return globalThis.document?.
prerendering}function N(){return new Promise(t=>document.addEventListener("prerenderingchange",t))}function O(t,e,n,i){
t.delete(e),t.set(e,n),t.size>i&&t.delete(t.keys().next().value)}function D({eligible:t},e){return!t||t.map(String).
includes(e)}function ie(t){try{return new URL(t,t.startsWith("/")?location.href:void 0).href}catch{return""}}function re(t){
try{return Object(JSON.parse(t))}catch{return{}}}function M(t){if(!/^[A-Za-z0-9][\w.-]*$/.test(t))throw new m(
404,"experiment_not_found",`"${t}" is not an experiment's id`);return`/experiments/${t}`}function I(){const t=crypto.
getRandomValues(new Uint32Array(3));return Array.from(t,e=>e.toString(16).padStart(8,"0")).join("")}function F(t,e){
return(t.key??null)===null?{...e,repeated:!1}:e}function U({fallback:t,noArmOk:e},n){const i=e&&n instanceof m&&
n.code==="no_eligible_arm";if(t===void 0||!(i||n instanceof c))throw n;return t}function L(t,e,n){console.warn(
`Polyarm: "${t}" falls back to "${e}": ${n.message}`)}function k(t){return{decision_id:null,arm:t,payload:null,
probability:null,repeated:!1}}export{m as ApiError,oe as Client,d as PolyarmError,c as UnreachableError,se as visitorKey};
